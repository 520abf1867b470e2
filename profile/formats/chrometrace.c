/* The Trace Event Format of Perfetto and chrome://tracing: a begin and an end event for each run of a frame.
 *
 * Events have no `args`, because speedscope makes them part of the name. */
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
    struct buffer block;
};

static void set_time(struct writer *writer, uint64_t ns)
{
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

static void write_begin(void *context, uint32_t frame, uint32_t depth __attribute__((unused)))
{
    write_event(context, frame, 'B');
}

static void write_end(void *context, uint32_t frame, uint32_t depth __attribute__((unused)))
{
    write_event(context, frame, 'E');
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

void chrometrace_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct timeline timeline;
    timeline_build(&timeline, profile, &options->by, false);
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
