#include "daemon/inspect/dump_details.h"

#include "daemon/model/details.h"
#include "daemon/symbolize/live_frames.h"
#include "profile/detail.h"
#include "util/clock.h"

#define TEXTS_PATIENCE_NS (5 * NS_PER_S)

void dump_details_add(struct dump_details *details, const struct sample_frame *frame)
{
    if (!details->details)
        return;
    uint32_t number = map_get(&details->number_by_serial, frame->serial);
    if (!number) {
        struct profile_frame kept = sample_frame_with(frame, details->details);
        ARRAY_PUSH(&details->frames, kept);
        ARRAY_PUSH(&details->texts, kept.method ? sources_want(details->sources, frame->code) : NULL);
        number = details->frames.count;
        map_put(&details->number_by_serial, frame->serial, number);
    }
    ARRAY_PUSH(&details->dump->detailed_frames, number - 1);
}

static void spell_names(struct dump_details *details, struct live_frames *placed)
{
    struct dump *dump = details->dump;
    AUTO_FREE uint32_t *names = xcalloc(details->frames.count + 1, sizeof *names);
    for (size_t i = 0; i < details->frames.count; i++) {
        AUTO_BUFFER struct buffer name = {0};
        live_frames_place(placed, method_source_listing(details->texts.items[i]), &details->frames.items[i]);
        detail_append_name(&name, &details->frames.items[i], details->details);
        names[i] = text_table_index(&dump->names, name.data);
    }
    ARRAY_FOREACH (frame, &dump->detailed_frames)
        *frame = names[*frame];
}

void dump_details_finish(struct dump_details *details)
{
    if (!details->details)
        return;
    struct live_frames placed = {.details = details->details};
    sources_await(details->texts.items, details->texts.count, monotonic_ns() + TEXTS_PATIENCE_NS);
    spell_names(details, &placed);
    for (enum cog_listing_fault fault = 0; fault < COG_LISTING_FAULT_COUNT; fault++) {
        char *note = live_frames_note(&placed, fault);
        if (note)
            ARRAY_PUSH(&details->dump->detail_notes, note);
    }
    live_frames_clear(&placed);
    ARRAY_FOREACH (text, &details->texts)
        method_source_release(*text);
    vm_sources_release(details->sources);
    ARRAY_FREE(&details->texts);
    ARRAY_FREE(&details->frames);
    map_free(&details->number_by_serial);
}
