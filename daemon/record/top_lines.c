#include "daemon/record/top_lines.h"

#include "daemon/symbolize/live_frames.h"
#include "util/clock.h"

/* Short enough that no client calls the table late. */
#define TEXTS_PATIENCE_NS NS_PER_S

void top_lines_place(struct top_lines *lines, struct profile *slice, struct method_source *const *texts,
                     uint64_t end_ns)
{
    struct live_frames placed = {.details = slice->details, .hides_passing_pcs = true};
    sources_await(texts, slice->frames.count, monotonic_ns() + TEXTS_PATIENCE_NS);
    for (size_t i = 0; i < slice->frames.count; i++)
        live_frames_place(&placed, method_source_listing(texts[i]), &slice->frames.items[i]);
    for (enum cog_listing_fault fault = 0; fault < COG_LISTING_FAULT_COUNT; fault++) {
        char *note = live_frames_note(&placed, fault);
        if (!note)
            continue;
        free(lines->notes[fault].text);
        lines->notes[fault].text = note;
        lines->notes[fault].slice_end_ns = end_ns;
    }
    live_frames_clear(&placed);
}

void top_lines_add_notes(const struct top_lines *lines, uint64_t since_ns, note_list *notes)
{
    for (size_t i = 0; i < COUNT_OF(lines->notes); i++) {
        if (lines->notes[i].text && lines->notes[i].slice_end_ns > since_ns)
            NOTE_ADD(notes, "%s", lines->notes[i].text);
    }
}

void top_lines_free(struct top_lines *lines)
{
    for (size_t i = 0; i < COUNT_OF(lines->notes); i++)
        free(lines->notes[i].text);
}
