/* The Trace Event Format of Perfetto and chrome://tracing: a begin and an end event for each run of a frame.
 *
 * Those events have no `args`, because speedscope makes them part of the name. */
#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "profile/timeline.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/quote.h"

#include <inttypes.h>

/* Above any real thread id, for the lanes that share a thread. */
#define FIRST_MADE_UP_TID 10000000u

/* A trace has tens of events a sample, so they are put together from ready pieces and written in blocks. */
#define BLOCK_SIZE 65536

struct writer {
    FILE *out;
    ARRAY(struct buffer) event_starts; /* by frame, up to the phase's letter */
    char lane_fields[48];              /* from after that letter to the time */
    struct buffer event_end;           /* from that letter on */
    uint64_t time_ns;                  /* in `event_end` */
    bool has_ended_one;                /* at that time */
    struct buffer block;
};

static void set_time(struct writer *writer, uint64_t ns)
{
    ns = ns > writer->time_ns ? ns : writer->time_ns;
    writer->time_ns = ns;
    writer->has_ended_one = false;
    writer->event_end.size = 0;
    buffer_printf(&writer->event_end, "?%s%" PRIu64 ".%03u}", writer->lane_fields, (uint64_t)(ns / NS_PER_US),
                  (unsigned)(ns % NS_PER_US));
}

static void write_block(struct writer *writer)
{
    if (writer->block.size > 0)
        fwrite(writer->block.data, 1, writer->block.size, writer->out);
    writer->block.size = 0;
}

static void write_event(struct writer *writer, uint32_t frame, char phase)
{
    const struct buffer *start = &writer->event_starts.items[frame];
    buffer_append(&writer->block, start->data, start->size);
    buffer_append(&writer->block, writer->event_end.data, writer->event_end.size);
    writer->block.data[writer->block.size - writer->event_end.size] = phase;
    if (writer->block.size >= BLOCK_SIZE)
        write_block(writer);
}

/* speedscope takes a begin and an end of one name at one time for an empty call, whatever their order. */
static void write_begin(void *context, uint32_t frame, uint32_t depth __attribute__((unused)))
{
    struct writer *writer = context;
    if (writer->has_ended_one)
        set_time(writer, writer->time_ns + 1);
    write_event(writer, frame, 'B');
}

static void write_end(void *context, uint32_t frame, uint32_t depth __attribute__((unused)))
{
    struct writer *writer = context;
    writer->has_ended_one = true;
    write_event(writer, frame, 'E');
}

static void write_name(FILE *out, const char *what, uint32_t pid, uint32_t tid, const char *name)
{
    AUTO_FREE char *quoted = quote_json(name);
    fprintf(out, "\n{\"name\":\"%s\",\"ph\":\"M\",\"pid\":%u,\"tid\":%u,\"ts\":0,\"args\":{\"name\":%s}}", what, pid,
            tid, quoted);
}

static void write_lane(struct writer *writer, const struct timeline *timeline, const struct timeline_lane *lane,
                       uint32_t tid)
{
    uint32_t pid = lane->track->pid;
    write_name(writer->out, "process_name", pid, tid, lane->vm_name);
    fputc(',', writer->out);
    write_name(writer->out, "thread_name", pid, tid, lane->name);
    snprintf(writer->lane_fields, sizeof writer->lane_fields, "\",\"pid\":%u,\"tid\":%u,\"ts\":", pid, tid);
    writer->time_ns = 0;

    struct timeline_walker walker = {
        .timeline = timeline, .on_leave = write_end, .on_enter = write_begin, .context = writer};
    for (size_t i = 0; i < lane->spans.count && !ferror(writer->out); i++) {
        const struct timeline_span *span = &lane->spans.items[i];
        uint64_t end_ns = span->start_ns + span->duration_ns;
        set_time(writer, span->start_ns);
        timeline_walk_to(&walker, span->stack);
        if (i + 1 == lane->spans.count || span[1].start_ns != end_ns) {
            set_time(writer, end_ns);
            timeline_walk_to(&walker, 0);
        }
    }
    write_block(writer);
    ARRAY_FREE(&walker.path);
}

/* All but the event's end. */
static void begin_vm_event(FILE *out, const struct timeline *timeline, const struct profile_track *track,
                           const char *name, char phase, uint64_t time_ns)
{
    uint64_t ns = time_ns > timeline->origin_ns ? time_ns - timeline->origin_ns : 0;
    fputs(",\n{\"name\":", out);
    quote_write_json(out, name);
    fprintf(out, ",\"ph\":\"%c\",\"pid\":%u,\"tid\":%u,\"ts\":%" PRIu64 ".%03u", phase, track->pid, track->tid,
            (uint64_t)(ns / NS_PER_US), (unsigned)(ns % NS_PER_US));
}

/* As asynchronous events, which get a track of their own and need not nest with the frames. */
static void write_markers(FILE *out, const struct profile *profile, const struct timeline *timeline)
{
    for (size_t i = 0; i < profile->markers.count && !ferror(out); i++) {
        const struct profile_marker *marker = &profile->markers.items[i];
        const struct profile_track *track = &profile->tracks.items[marker->track];
        const char *kind = frame_kind_name(marker->kind);
        begin_vm_event(out, timeline, track, marker->name, 'b', marker->start_ns);
        fprintf(out, ",\"cat\":\"%s\",\"id2\":{\"local\":\"0x%zx\"},\"args\":{\"count\":%u,\"exact\":%s}}", kind, i + 1,
                marker->pooled ?: 1, marker->pooled ? "false" : "true");
        begin_vm_event(out, timeline, track, marker->name, 'e', marker->end_ns);
        fprintf(out, ",\"cat\":\"%s\",\"id2\":{\"local\":\"0x%zx\"}}", kind, i + 1);
    }
}

static void write_counters(FILE *out, const struct profile *profile, const struct timeline *timeline)
{
    ARRAY_FOREACH (counter, &profile->counters) {
        for (size_t i = 0; i < counter->points.count && !ferror(out); i++) {
            const struct counter_point *point = &counter->points.items[i];
            begin_vm_event(out, timeline, &profile->tracks.items[counter->track], counter->name, 'C', point->time_ns);
            fprintf(out, ",\"args\":{\"%s\":%" PRIu64 "}}", counter->unit == COUNTER_BYTES ? "bytes" : "count",
                    point->value);
        }
    }
}

void chrometrace_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct timeline timeline;
    timeline_build(&timeline, profile, options, false);
    struct writer writer = {.out = out};
    ARRAY_FOREACH (frame, &timeline.frames) {
        AUTO_FREE char *name = quote_json((*frame)->name);
        struct buffer start = {0};
        buffer_printf(&start, ",\n{\"name\":%s,\"cat\":\"%s\",\"ph\":\"", name, frame_kind_name((*frame)->kind));
        ARRAY_PUSH(&writer.event_starts, start);
    }

    fputs("{\"traceEvents\":[", out);
    struct map used_threads = {0};
    for (size_t i = 0; i < timeline.lanes.count; i++) {
        const struct profile_track *track = timeline.lanes.items[i].track;
        bool is_used = map_put(&used_threads, (uint64_t)track->pid << 32 | track->tid, 1);
        fputs(i ? "," : "", out);
        write_lane(&writer, &timeline, &timeline.lanes.items[i], is_used ? FIRST_MADE_UP_TID + i : track->tid);
    }
    /* Viewers do not recognise a trace with no event. */
    if (timeline.lanes.count == 0)
        write_name(out, "process_name", 0, 0, "no samples");
    write_markers(out, profile, &timeline);
    write_counters(out, profile, &timeline);
    fputs("],\n\"displayTimeUnit\":\"ms\",\"otherData\":", out);
    profile_write_metadata(profile, out);
    fputs("}\n", out);

    map_free(&used_threads);
    ARRAY_FOREACH (start, &writer.event_starts)
        buffer_free(start);
    buffer_free(&writer.event_end);
    buffer_free(&writer.block);
    ARRAY_FREE(&writer.event_starts);
    timeline_free(&timeline);
}
