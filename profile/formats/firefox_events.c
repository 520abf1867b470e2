/* Markers and counters: the profile's own, and those that its samples imply. Each says which it is. */
#include "profile/formats/firefox.h"
#include "profile/native.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/frame_names.h"
#include "util/quote.h"

#include <inttypes.h>

#define MEASURED "measured"
#define POOLED "measured length, approximate time"
#define ESTIMATED "estimated from samples"

enum {
    PHASE_INSTANT = 0,
    PHASE_INTERVAL = 1,
    MOST_CPU_STEPS = 1000,
    FEWEST_PERIODS_PER_STEP = 20,
};

struct marker_list {
    ARRAY(struct profile_marker) all; /* with times since the origin */
};

static uint64_t since_origin(const struct firefox_writer *writer, uint64_t time_ns)
{
    return time_ns > writer->timeline.origin_ns ? time_ns - writer->timeline.origin_ns : 0;
}

static bool is_same_vm(const struct profile_track *a, const struct profile_track *b)
{
    return a->pid == b->pid && a->vm_id == b->vm_id;
}

static bool is_activity(const struct profile_frame *frame)
{
    if (frame->kind == FRAME_VM)
        return strcmp(frame->name, NAME_OF_JIT_COMPILE) == 0 || strcmp(frame->name, NAME_OF_CODE_COMPACTION) == 0;
    return frame->kind == FRAME_GC && !frame_is_native(frame);
}

uint32_t *firefox_find_activities(const struct timeline *timeline)
{
    uint32_t *activities = xcalloc(timeline->stacks.count, sizeof *activities);
    for (size_t i = 1; i < timeline->stacks.count; i++) {
        const struct timeline_stack *stack = &timeline->stacks.items[i];
        const struct profile_frame *frame = timeline->frames.items[stack->frame];
        activities[i] = is_activity(frame) && !activities[stack->parent] ? stack->frame + 1 : activities[stack->parent];
    }
    return activities;
}

/* One for each unbroken run of samples. Collections that lie closer than a period become one, and most short ones are
 * missed, but the sum of their times is right. */
static void estimate_markers(struct marker_list *markers, const struct timeline *timeline,
                             const struct timeline_lane *lane, const uint32_t *activities, bool has_measured)
{
    size_t first = markers->all.count;
    ARRAY_FOREACH (span, &lane->spans) {
        if (!activities[span->stack])
            continue;
        const struct profile_frame *frame = timeline->frames.items[activities[span->stack] - 1];
        /* The VM keeps no account of its compiler. */
        if (has_measured && strcmp(frame->name, NAME_OF_JIT_COMPILE) != 0)
            continue;
        struct profile_marker *last = markers->all.count > first ? &markers->all.items[markers->all.count - 1] : NULL;
        uint64_t end_ns = span->start_ns + span->duration_ns;
        if (last && last->name == frame->name && last->end_ns == span->start_ns)
            last->end_ns = end_ns;
        else
            ARRAY_PUSH(&markers->all,
                       (struct profile_marker){frame->name, span->start_ns, end_ns, .kind = frame->kind});
    }
}

static void select_markers(struct marker_list *markers, const struct firefox_writer *writer,
                           const struct profile_track *thread)
{
    ARRAY_FOREACH (marker, &writer->profile->markers) {
        const struct profile_track *track = &writer->profile->tracks.items[marker->track];
        struct profile_marker shown = *marker;
        shown.start_ns = since_origin(writer, marker->start_ns);
        shown.end_ns = since_origin(writer, marker->end_ns);
        if (writer->timeline.is_merged || (is_same_vm(track, thread) && track->tid == thread->tid))
            ARRAY_PUSH(&markers->all, shown);
    }
}

static void write_marker_data(FILE *out, const struct profile_marker *marker, bool is_measured)
{
    const char *source = !is_measured ? ESTIMATED : marker->pooled ? POOLED : MEASURED;
    fprintf(out, "{\"type\":\"Activity\",\"source\":\"%s\"", source);
    if (is_measured && marker->pooled)
        fprintf(out, ",\"count\":%u", marker->pooled);
    fputc('}', out);
}

void firefox_write_markers(struct firefox_writer *writer, const struct timeline_lane *lane, bool owns_thread,
                           const uint32_t *activities)
{
    FILE *out = writer->out;
    struct marker_list list = {0};
    bool are_measured = writer->profile->markers.count > 0;
    if (are_measured && owns_thread)
        select_markers(&list, writer, lane->track);
    size_t measured_count = list.all.count;
    if (writer->timeline.has_times)
        estimate_markers(&list, &writer->timeline, lane, activities, are_measured);

    const struct profile_marker *markers = list.all.items;
    size_t count = list.all.count;
    fprintf(out, ",\n\"markers\":{\"length\":%zu", count);
    FIREFOX_COLUMN(out, "name", i, count, write_decimal(out, text_table_index(&writer->strings, markers[i].name)));
    FIREFOX_COLUMN(out, "startTime", i, count, firefox_write_ms(out, markers[i].start_ns));
    FIREFOX_COLUMN(out, "endTime", i, count, firefox_write_ms(out, markers[i].end_ns));
    FIREFOX_COLUMN(out, "phase", i, count,
                   write_decimal(out, markers[i].end_ns > markers[i].start_ns ? PHASE_INTERVAL : PHASE_INSTANT));
    FIREFOX_COLUMN(out, "category", i, count, write_decimal(out, markers[i].kind));
    FIREFOX_COLUMN(out, "data", i, count, write_marker_data(out, &markers[i], i < measured_count));
    fputc('}', out);
    ARRAY_FREE(&list.all);
}

struct counter_style {
    const char *category, *source, *graph, *colour, *unit, *tooltip_source;
};

/* All up to the columns of its samples. */
static void begin_counter(struct firefox_writer *writer, const char *name, const struct counter_style *style,
                          size_t lane, size_t count)
{
    AUTO_FREE char *quoted = quote_json(name);
    fprintf(writer->out,
            "%s\n{\"name\":%s,\"category\":\"%s\",\"description\":\"%s\",\"pid\":\"%u\",\"mainThreadIndex\":%zu,"
            "\"display\":{\"graphType\":\"%s\",\"color\":\"%s\",\"unit\":\"%s\",\"markerSchemaLocation\":null,"
            "\"sortWeight\":50,\"label\":%s,\"tooltipRows\":[{\"type\":\"value\",\"source\":\"%s\","
            "\"format\":{\"unit\":\"%s\"},\"label\":%s}]},\"samples\":{\"length\":%zu",
            writer->counter_count++ ? "," : "", quoted, style->category, style->source,
            writer->timeline.lanes.items[lane].track->pid, lane, style->graph, style->colour, style->unit, quoted,
            style->tooltip_source, style->unit, quoted, count);
}

/* The profiler takes each count as a change since the one before. */
static void write_counter(struct firefox_writer *writer, const struct profile_counter *counter, size_t lane)
{
    static const struct counter_style styles[] = {
        [COUNTER_NUMBER] = {"VM", MEASURED, "line-accumulated", "teal", "number", "accumulated"},
        [COUNTER_BYTES] = {"Memory", MEASURED, "line-accumulated", "orange", "bytes", "accumulated"},
    };
    FILE *out = writer->out;
    const struct counter_point *points = counter->points.items;
    size_t count = counter->points.count;
    const struct profile_track *vm = &writer->profile->tracks.items[counter->track];
    AUTO_FREE char *name = is_same_vm(vm, writer->timeline.lanes.items[lane].track)
                               ? xstrdup(counter->name)
                               : xasprintf("%s (pid %u)", counter->name, vm->pid);
    begin_counter(writer, name, &styles[counter->unit], lane, count);
    FIREFOX_COLUMN(out, "time", i, count, firefox_write_ms(out, since_origin(writer, points[i].time_ns)));
    FIREFOX_COLUMN(out, "count", i, count,
                   fprintf(out, "%" PRId64, (int64_t)(points[i].value - (i ? points[i - 1].value : 0))));
    fputs("}}", out);
}

/* The CPU time of one VM in equal steps, in microseconds, each at its step's end. */
static void write_cpu_counter(struct firefox_writer *writer, size_t first_lane)
{
    static const struct counter_style style = {"CPU", ESTIMATED, "line-rate", "grey", "percent", "cpu-ratio"};
    const struct timeline *timeline = &writer->timeline;
    uint64_t end_ns = timeline->duration_ns,
             step_ns = FEWEST_PERIODS_PER_STEP * profile_weight_ns(writer->profile, 1) + 1;
    step_ns = end_ns / MOST_CPU_STEPS >= step_ns ? end_ns / MOST_CPU_STEPS + 1 : step_ns;
    size_t count = (end_ns + step_ns - 1) / step_ns + 1;

    AUTO_FREE uint64_t *used_ns = xcalloc(count + 1, sizeof *used_ns);
    ARRAY_FOREACH (lane, &timeline->lanes) {
        if (!is_same_vm(lane->track, timeline->lanes.items[first_lane].track))
            continue;
        ARRAY_FOREACH (span, &lane->spans) {
            for (uint64_t at = span->start_ns, end = at + span->duration_ns, step; at < end; at = step * step_ns) {
                step = at / step_ns + 1;
                used_ns[step] += (end < step * step_ns ? end : step * step_ns) - at;
            }
        }
    }
    FILE *out = writer->out;
    begin_counter(writer, "CPU", &style, first_lane, count);
    FIREFOX_COLUMN(out, "time", i, count, firefox_write_ms(out, i * step_ns < end_ns ? i * step_ns : end_ns));
    FIREFOX_COLUMN(out, "count", i, count, write_decimal(out, used_ns[i] / NS_PER_US));
    fputs("}}", out);
}

void firefox_write_counters(struct firefox_writer *writer)
{
    const struct profile *profile = writer->profile;
    const struct timeline *timeline = &writer->timeline;
    struct map seen_vms = {0};
    fputs(",\n\"counters\":[", writer->out);
    for (size_t lane = 0; lane < timeline->lanes.count; lane++) {
        const struct profile_track *vm = timeline->lanes.items[lane].track;
        if (map_put(&seen_vms, vm->vm_id ? (uintptr_t)vm->vm_id : vm->pid, 1))
            continue;
        /* A merged lane delays what ran at the same time, so it cannot tell how much CPU was used when. */
        if (profile->mode == PROFILE_CPU && profile_is_timed(profile) && timeline->has_times && !timeline->is_merged)
            write_cpu_counter(writer, lane);
        ARRAY_FOREACH (counter, &profile->counters) {
            if (timeline->is_merged || is_same_vm(&profile->tracks.items[counter->track], vm))
                write_counter(writer, counter, lane);
        }
    }
    fputc(']', writer->out);
    map_free(&seen_vms);
}
