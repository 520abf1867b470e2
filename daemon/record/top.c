#include "daemon/record/top.h"

#include "daemon/record/notes.h"
#include "util/clock.h"

static void note_progress(struct top *top)
{
    ARRAY_FREE(&top->progress.vms);
    recording_progress(top->recording, &top->progress);
    top_counters_note(&top->counters, &top->progress);
    top->sliced_ns = monotonic_ns();
}

struct top *top_new(struct recording *recording, const struct top_options *options, struct account *account)
{
    struct top *top = xcalloc(1, sizeof *top);
    top->options = *options;
    top->recording = recording_ref(recording);
    top->references = 1;
    pthread_mutex_init(&top->lock, NULL);
    top->table = top_table_new(options->window, account);
    top->counters.window = options->window;
    note_progress(top);
    /* The first slice holds the samples from the very start. */
    top->progress.elapsed_ns = 0;
    return top;
}

struct top *top_ref(struct top *top)
{
    top->references++;
    return top;
}

void top_unref(struct top *top)
{
    if (!top || --top->references > 0)
        return;
    recording_unref(top->recording);
    top_table_free(top->table);
    top_counters_free(&top->counters);
    top_lines_free(&top->lines);
    ARRAY_FREE(&top->progress.vms);
    free(top);
}

uint64_t top_wait_ns(const struct top *top)
{
    uint64_t now_ns = monotonic_ns();
    return later_of(top->sliced_ns + top->options.delay_ns, now_ns) - now_ns;
}

bool top_refresh(struct top *top)
{
    if (top->progress.stop_reason != NOT_STOPPED && top_table_totals(top->table).covered_ns)
        return false;
    recording_advance(top->recording);
    /* The recording's own time counts, since it may have stopped during the delay. */
    uint64_t covered_ns = top->progress.elapsed_ns;
    struct recording_slice slice = recording_take_slice(top->recording);
    note_progress(top);
    uint64_t length_ns = later_of(top->progress.elapsed_ns, covered_ns) - covered_ns;
    if (slice.sources)
        top_lines_place(&top->lines, slice.profile, slice.sources, top->progress.started_ns + top->progress.elapsed_ns);
    top_table_add_slice(top->table, slice.profile, length_ns);
    recording_free_slice(&slice);
    /* A slice that was taken late fills several places in the window, which so keeps its length in time. */
    uint64_t places = (length_ns + top->options.delay_ns / 2) / top->options.delay_ns;
    for (uint64_t filled = 1; filled < places && filled < top->options.window; filled++) {
        top_table_skip_slice(top->table);
        top_counters_note(&top->counters, &top->progress);
    }
    return top->progress.stop_reason == NOT_STOPPED;
}

/* While no VM runs, the end of the last one stays news. */
note_list top_notes(const struct top *top, const struct caller *caller)
{
    const struct recording_progress *progress = &top->progress;
    uint64_t since_ns = progress->started_ns + progress->elapsed_ns - top_table_totals(top->table).covered_ns;
    uint64_t last_end_ns = 0;
    ARRAY_FOREACH (vm, &progress->vms)
        last_end_ns = later_of(last_end_ns, vm->ended_ns ?: UINT64_MAX);
    note_list notes = notes_of_recording(progress, caller, last_end_ns < since_ns ? last_end_ns : since_ns);
    top_lines_add_notes(&top->lines, since_ns, &notes);
    return notes;
}
