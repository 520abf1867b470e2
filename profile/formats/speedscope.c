/* speedscope's own format, with one of its profiles for each lane. Time in which a lane did not run is left out. */
#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "profile/timeline.h"
#include "util/map.h"
#include "util/quote.h"

#include <inttypes.h>

enum {
    /* An event takes about as many bytes as this many frames of a sample. */
    FRAMES_PER_EVENT = 10,
    /* More tools read samples than events, so a lane of fewer frames than this is always written as samples. */
    LARGE_LANE_FRAMES = 4000000,
};

struct writer {
    FILE *out;
    const struct profile *profile;
    struct timeline timeline;
    ARRAY(char *) numbers; /* by frame, as text: printf for each use would take most of the time */
    struct buffer stack_text;
    ARRAY(size_t) size_at_depth;
    char event_end[48];
    bool has_events;
};

static uint64_t value_of(const struct writer *writer, const struct timeline_span *span)
{
    return profile_is_timed(writer->profile) ? span->duration_ns : span->weight;
}

static struct count_text value_format(const struct writer *writer, uint64_t value)
{
    static const struct profile whole = {0};
    return weight_number_format(profile_is_timed(writer->profile) ? &whole : writer->profile, value);
}

static void append_frame(void *context, uint32_t frame, uint32_t depth)
{
    struct writer *writer = context;
    writer->stack_text.size = depth ? writer->size_at_depth.items[depth - 1] : 0;
    if (depth)
        buffer_append_text(&writer->stack_text, ",");
    buffer_append_text(&writer->stack_text, writer->numbers.items[frame]);
    writer->size_at_depth.count = depth;
    ARRAY_PUSH(&writer->size_at_depth, writer->stack_text.size);
}

static void write_samples(struct writer *writer, const struct timeline_lane *lane)
{
    FILE *out = writer->out;
    struct timeline_walker walker = {.timeline = &writer->timeline, .on_enter = append_frame, .context = writer};
    fputs("\"type\":\"sampled\",\"samples\":[", out);
    for (size_t i = 0; i < lane->spans.count && !ferror(out); i++) {
        timeline_walk_to(&walker, lane->spans.items[i].stack);
        fputs(i ? ",\n[" : "\n[", out);
        fwrite(writer->stack_text.data, 1, writer->size_at_depth.items[walker.path.count - 1], out);
        fputc(']', out);
    }
    fputs("],\n\"weights\":[", out);
    for (size_t i = 0; i < lane->spans.count; i++) {
        if (i)
            fputc(',', out);
        uint64_t value = value_of(writer, &lane->spans.items[i]);
        if (writer->profile->decimals)
            fputs(value_format(writer, value).text, out);
        else
            write_decimal(out, value);
    }
    ARRAY_FREE(&walker.path);
}

static void write_event(struct writer *writer, const char *opening, uint32_t frame)
{
    fputs_unlocked(opening + (writer->has_events ? 0 : strlen(",")), writer->out);
    fputs_unlocked(writer->numbers.items[frame], writer->out);
    fputs_unlocked(writer->event_end, writer->out);
    writer->has_events = true;
}

static void write_open(void *context, uint32_t frame, uint32_t depth __attribute__((unused)))
{
    write_event(context, ",\n{\"type\":\"O\",\"frame\":", frame);
}

static void write_close(void *context, uint32_t frame, uint32_t depth __attribute__((unused)))
{
    write_event(context, ",\n{\"type\":\"C\",\"frame\":", frame);
}

static void write_events(struct writer *writer, const struct timeline_lane *lane)
{
    struct timeline_walker walker = {
        .timeline = &writer->timeline, .on_leave = write_close, .on_enter = write_open, .context = writer};
    uint64_t at = 0;
    writer->has_events = false;
    fputs("\"type\":\"evented\",\"events\":[", writer->out);
    for (size_t i = 0; i <= lane->spans.count && !ferror(writer->out); i++) {
        const struct timeline_span *span = i < lane->spans.count ? &lane->spans.items[i] : &(struct timeline_span){0};
        snprintf(writer->event_end, sizeof writer->event_end, ",\"at\":%s}", value_format(writer, at).text);
        timeline_walk_to(&walker, span->stack);
        at += value_of(writer, span);
    }
    ARRAY_FREE(&walker.path);
}

/* A sample repeats its whole stack, so deep stacks that change little are far smaller as events. */
static bool is_smaller_as_events(const struct timeline *timeline, const struct timeline_lane *lane)
{
    uint64_t frames = 0, events = 0;
    ARRAY_FOREACH (span, &lane->spans)
        frames += timeline->stacks.items[span->stack].depth;
    if (frames < LARGE_LANE_FRAMES)
        return false;
    struct timeline_walker walker = {.timeline = timeline};
    for (size_t i = 0; i < lane->spans.count && events * FRAMES_PER_EVENT < frames; i++)
        events += timeline_walk_to(&walker, lane->spans.items[i].stack);
    ARRAY_FREE(&walker.path);
    return events * FRAMES_PER_EVENT < frames;
}

/* For our own reader, since a lane's name does not hold all of it. */
static void write_track(const struct writer *writer, const struct profile_track *track)
{
    AUTO_FREE char *vm = quote_json(track->vm_id), *image = quote_json(track->image);
    AUTO_FREE char *thread = quote_json(track->thread_name), *process = quote_json(track->process_name);
    fprintf(writer->out, ",\"track\":{\"vm\":%s,\"image\":%s,\"pid\":%u,\"thread\":%s,\"tid\":%u", vm, image,
            track->pid, thread, track->tid);
    if (writer->timeline.is_by_process)
        fprintf(writer->out, ",\"process\":%s,\"process_id\":%u,\"priority\":%u", process, track->process_id,
                track->priority);
    if (track->namesake)
        fprintf(writer->out, ",\"namesake\":%u", track->namesake);
    fputc('}', writer->out);
}

static void write_lane(struct writer *writer, const struct timeline_lane *lane)
{
    const struct profile *profile = writer->profile;
    const char *unit = profile_is_timed(profile)                  ? "nanoseconds"
                       : profile_mode_counts_bytes(profile->mode) ? "bytes"
                                                                  : "none";
    uint64_t end = 0;
    ARRAY_FOREACH (span, &lane->spans)
        end += value_of(writer, span);
    AUTO_FREE char *name = xasprintf("%s, %s", lane->vm_name, lane->name);
    fputs("\n{\"name\":", writer->out);
    quote_write_json(writer->out, name);
    if (lane->track)
        write_track(writer, lane->track);
    fprintf(writer->out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%s,", unit, value_format(writer, end).text);
    if (is_smaller_as_events(&writer->timeline, lane))
        write_events(writer, lane);
    else
        write_samples(writer, lane);
    fputs("]}", writer->out);
}

static void write_text_member(FILE *out, const char *name, const char *text)
{
    if (!text)
        return;
    fprintf(out, ",\"%s\":", name);
    quote_write_json(out, text);
}

/* For our own reader, since a class or a selector can look like a detail. A method's id is too wide for a number. */
static void write_detail(const struct profile_frame *frame, FILE *out)
{
    write_text_member(out, "plain_name", frame->plain_name);
    write_text_member(out, "receiver", frame->receiver_class);
    if (frame->block)
        fprintf(out, ",\"block\":%u", frame->block);
    if (frame->bytecode_pc)
        fprintf(out, ",\"pc\":%u", frame->bytecode_pc);
    if (frame->method)
        fprintf(out, ",\"method\":\"%" PRIx64 "\"", frame->method);
}

/* Only those of the frames that are written, since a filter may be there to keep the others out. */
static void write_sources(const struct writer *writer, const struct format_options *options)
{
    struct map written = {0};
    fputs(",\n\"sources\":[", writer->out);
    ARRAY_FOREACH (frame, &writer->timeline.frames) {
        struct profile_source source = shown_source(writer->profile, (*frame)->method, options);
        if (!source.method || map_put(&written, source.method, 1))
            continue;
        fprintf(writer->out, "%s\n{\"method\":\"%" PRIx64 "\"", written.count > 1 ? "," : "", source.method);
        write_text_member(writer->out, "text", source.text);
        write_text_member(writer->out, "reason", source.reason);
        fputc('}', writer->out);
    }
    fputc(']', writer->out);
    map_free(&written);
}

static void write_frame(const struct profile_frame *frame, const struct format_options *options, FILE *out)
{
    fputs("\n{\"name\":", out);
    quote_write_json(out, frame->name);
    write_text_member(out, "file", shown_path(frame->file ? frame->file : frame->library, options));
    if (frame->file && shown_line(frame, options))
        fprintf(out, ",\"line\":%u", frame->line);
    if (frame->plain_name)
        write_detail(frame, out);
    fprintf(out, ",\"kind\":\"%s\"}", frame_kind_name(frame->kind));
}

/* In wall mode the heaviest lane is the VM's heartbeat thread, which nobody came to see. */
static size_t first_shown_lane(const struct profile *profile, const struct timeline *timeline)
{
    for (size_t i = 0; profile->mode == PROFILE_WALL && i < timeline->lanes.count; i++) {
        if (timeline->lanes.items[i].track && timeline->lanes.items[i].track->priority)
            return i;
    }
    return 0;
}

void speedscope_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct writer writer = {.out = out, .profile = profile};
    const struct timeline *timeline = &writer.timeline;
    timeline_build(&writer.timeline, profile, options, !options->no_line_numbers);

    AUTO_FREE char *title = profile_title(profile, options);
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
          "\"exporter\":\"st-spy@" ST_SPY_VERSION "\",",
          out);
    fprintf(out, "\"activeProfileIndex\":%zu,\"name\":", first_shown_lane(profile, timeline));
    quote_write_json(out, title);
    fputs(",\n\"metadata\":", out);
    profile_write_metadata(profile, out);
    if (profile->details & DETAIL_LINE)
        write_sources(&writer, options);

    fputs(",\n\"shared\":{\"frames\":[", out);
    for (size_t i = 0; i < timeline->frames.count; i++) {
        fputs(i ? "," : "", out);
        write_frame(timeline->frames.items[i], options, out);
        ARRAY_PUSH(&writer.numbers, xasprintf("%zu", i));
    }
    fputs("]},\n\"profiles\":[", out);
    for (size_t i = 0; i < timeline->lanes.count; i++) {
        fputs(i ? "," : "", out);
        write_lane(&writer, &timeline->lanes.items[i]);
    }
    /* speedscope refuses a file with no profile. */
    if (timeline->lanes.count == 0)
        write_lane(&writer, &(struct timeline_lane){.vm_name = title, .name = "no samples"});
    fputs("]}\n", out);

    ARRAY_FOREACH (number, &writer.numbers)
        free(*number);
    ARRAY_FREE(&writer.numbers);
    buffer_free(&writer.stack_text);
    ARRAY_FREE(&writer.size_at_depth);
    timeline_free(&writer.timeline);
}
