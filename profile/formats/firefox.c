/* The Firefox Profiler's processed format, with a thread for each lane. The profiler upgrades older versions. */
#include "profile/formats/firefox.h"

#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/quote.h"

#include <inttypes.h>

enum {
    PROCESSED_VERSION = 70,
    GECKO_VERSION = 36,
};

enum sample_column {
    COLUMN_STACK,
    COLUMN_TIME,
    COLUMN_WEIGHT,
    COLUMN_CPU,
};

struct fact_list {
    FILE *out;
    const char *separator;
};

void firefox_write_constant(FILE *out, const char *name, size_t count, const char *json)
{
    fprintf(out, ",\n\"%s\":[", name);
    for (size_t i = 0; i < count; i++) {
        fputs_unlocked(i ? "," : "", out);
        fputs_unlocked(json, out);
    }
    fputc(']', out);
}

void firefox_write_ms(FILE *out, uint64_t ns)
{
    write_decimal(out, ns / NS_PER_MS);
    fputc_unlocked('.', out);
    for (uint64_t unit = NS_PER_MS / 10; unit >= NS_PER_US; unit /= 10)
        fputc_unlocked('0' + (int)(ns / unit % 10), out);
}

static void write_fact(void *context, const char *name, const char *value)
{
    struct fact_list *list = context;
    fprintf(list->out, "%s{\"label\":\"%s\",\"format\":\"string\",\"value\":", list->separator, name);
    quote_write_json(list->out, value);
    fputc('}', list->out);
    list->separator = ",";
}

static void write_meta(const struct firefox_writer *writer)
{
    /* The first grey one is the default. */
    static const char *const colours[FRAME_KIND_COUNT] = {"yellow", "blue", "purple", "green",
                                                          "orange", "grey", "grey"};
    FILE *out = writer->out;
    const struct profile *profile = writer->profile;
    uint64_t origin_ns = writer->timeline.origin_ns;
    AUTO_FREE char *title = profile_title(profile, writer->options);
    fprintf(out, "\"meta\":{\"preprocessedProfileVersion\":%d,\"version\":%d,\"product\":", PROCESSED_VERSION,
            GECKO_VERSION);
    quote_write_json(out, title);
    fprintf(out, ",\"interval\":%.6f,\"startTime\":", profile->rate_hz ? 1000.0 / profile->rate_hz : 1);
    firefox_write_ms(out, origin_ns);
    fputs(",\"profilingStartTime\":0,\"profilingEndTime\":", out);
    firefox_write_ms(out, writer->timeline.duration_ns + NS_PER_US);
    fputs(",\"importedFrom\":\"st-spy " ST_SPY_VERSION "\",\"processType\":0,\"stackwalk\":0,\"symbolicated\":true,"
          "\"symbolicationNotSupported\":true,\"sourceCodeIsNotOnSearchfox\":true,\"keepProfileThreadOrder\":true,"
          "\"initialSelectedThreads\":[0],"
          "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"µs\"},\n"
          "\"markerSchema\":[{\"name\":\"Activity\",\"tableLabel\":\"{marker.data.source}\","
          "\"display\":[\"marker-chart\",\"marker-table\",\"timeline-overview\"],"
          "\"fields\":[{\"key\":\"source\",\"label\":\"Source\",\"format\":\"string\"},"
          "{\"key\":\"count\",\"label\":\"Events\",\"format\":\"integer\"}]}],\n\"categories\":[",
          out);
    for (enum frame_kind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        fprintf(out, "%s{\"name\":\"%s\",\"color\":\"%s\",\"subcategories\":[\"Other\"]}", kind ? "," : "",
                frame_kind_title(kind), colours[kind]);
    fputs("],\n\"extra\":[{\"label\":\"Recording\",\"entries\":[", out);
    profile_list_facts(profile, write_fact, &(struct fact_list){out, ""});
    fputs("]}]}", out);
}

/* The `index`th of `count` whole parts that add up to `whole`. */
static uint64_t part_of(uint64_t whole, uint32_t count, uint32_t index)
{
    return whole / count + (index < whole % count);
}

/* A span is taken apart into its samples again, so that a selection of time can cut it. Each stands at its end,
 * because the CPU time of a sample is that since the one before. */
static void write_sample_column(const struct firefox_writer *writer, const struct timeline_lane *lane, const char *name,
                                enum sample_column column)
{
    FILE *out = writer->out;
    fprintf(out, ",\n\"%s\":[", name);
    ARRAY_FOREACH (span, &lane->spans) {
        for (uint32_t i = 0; i < span->sample_count; i++) {
            if (i > 0 || span != lane->spans.items)
                fputc_unlocked(',', out);
            uint64_t step_ns = span->duration_ns / span->sample_count;
            if (column == COLUMN_STACK)
                write_decimal(out, span->stack - 1);
            else if (column == COLUMN_TIME)
                firefox_write_ms(out, span->start_ns + (i + 1) * step_ns);
            else if (column == COLUMN_CPU)
                write_decimal(out, step_ns / NS_PER_US);
            else if (writer->profile->mode == PROFILE_WALL)
                firefox_write_ms(out, part_of(span->weight, span->sample_count, i) * NS_PER_US);
            else
                write_decimal(out, part_of(span->weight, span->sample_count, i));
        }
    }
    fputc(']', out);
}

static void write_samples(const struct firefox_writer *writer, const struct timeline_lane *lane)
{
    static const char *const weight_types[PROFILE_MODE_COUNT] = {"samples", "tracing-ms", "bytes", "bytes"};
    const struct profile *profile = writer->profile;
    uint64_t count = 0;
    ARRAY_FOREACH (span, &lane->spans)
        count += span->sample_count;
    fprintf(writer->out, ",\n\"samples\":{\"length\":%" PRIu64 ",\"weightType\":\"%s\"", count,
            weight_types[profile->mode]);
    write_sample_column(writer, lane, "stack", COLUMN_STACK);
    write_sample_column(writer, lane, "time", COLUMN_TIME);
    write_sample_column(writer, lane, "weight", COLUMN_WEIGHT);
    /* With it, a pause shows as a gap and not as one long sample. */
    if (profile->mode == PROFILE_CPU && profile_is_timed(profile))
        write_sample_column(writer, lane, "threadCPUDelta", COLUMN_CPU);
    fputc('}', writer->out);
}

static void write_threads(struct firefox_writer *writer)
{
    FILE *out = writer->out;
    AUTO_FREE uint32_t *activities = firefox_find_activities(&writer->timeline);
    struct map used_threads = {0};
    fputs(",\n\"threads\":[", out);
    for (size_t i = 0; i < writer->timeline.lanes.count && !ferror(out); i++) {
        const struct timeline_lane *lane = &writer->timeline.lanes.items[i];
        const struct profile_track *track = lane->track;
        bool owns_thread = !map_put(&used_threads, (uint64_t)track->pid << 32 | track->tid, 1);
        AUTO_FREE char *name = quote_json(lane->name), *vm_name = quote_json(lane->vm_name);
        fprintf(out, "%s\n{\"name\":%s,\"processName\":%s,\"pid\":\"%u\",", i ? "," : "", name, vm_name, track->pid);
        if (owns_thread)
            fprintf(out, "\"tid\":%u", track->tid);
        else
            fprintf(out, "\"tid\":\"%u.%zu\"", track->tid, i);
        fputs(",\"isMainThread\":false,\"showMarkersInTimeline\":true,\"processType\":\"default\","
              "\"processStartupTime\":0,\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,"
              "\"pausedRanges\":[]",
              out);
        write_samples(writer, lane);
        firefox_write_markers(writer, lane, owns_thread, activities);
        fputc('}', out);
    }
    fputc(']', out);
    map_free(&used_threads);
}

/* Counters and markers hang on a lane of their thread, also where that has no samples, and may outlast the samples. */
static void make_room_for_counters(struct timeline *timeline, const struct profile *profile)
{
    struct map threads = {0};
    ARRAY_FOREACH (lane, &timeline->lanes)
        map_put(&threads, hash_word((uintptr_t)lane->track->vm_id, lane->track->tid), 1);
    ARRAY_FOREACH (counter, &profile->counters) {
        const struct profile_track *track = &profile->tracks.items[counter->track];
        uint64_t end_ns = counter->points.count ? counter->points.items[counter->points.count - 1].time_ns : 0;
        if (timeline->origin_ns && end_ns > timeline->origin_ns + timeline->duration_ns)
            timeline->duration_ns = end_ns - timeline->origin_ns;
        if (timeline->is_merged || map_put(&threads, hash_word((uintptr_t)track->vm_id, track->tid), 1))
            continue;
        AUTO_BUFFER struct buffer vm_name = {0};
        group_append_name(&vm_name, GROUP_VM, track, PROFILE_NO_CPU);
        ARRAY_PUSH(
            &timeline->lanes,
            (struct timeline_lane){.track = track, .vm_name = buffer_take(&vm_name), .name = xstrdup("no samples")});
    }
    map_free(&threads);
}

void firefox_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    static const struct profile_track nobody;
    struct firefox_writer writer = {.out = out, .profile = profile, .options = options};
    timeline_build(&writer.timeline, profile, options, !options->no_line_numbers);
    make_room_for_counters(&writer.timeline, profile);
    /* The profiler refuses a file with no thread. */
    if (writer.timeline.lanes.count == 0)
        ARRAY_PUSH(&writer.timeline.lanes, (struct timeline_lane){.track = &nobody,
                                                                  .vm_name = profile_title(profile, options),
                                                                  .name = xstrdup("no samples")});
    fputc('{', out);
    write_meta(&writer);
    fputs(",\"libs\":[]", out);
    write_threads(&writer);
    firefox_write_counters(&writer);
    firefox_write_shared(&writer);
    fputs("}\n", out);

    text_table_free(&writer.strings);
    timeline_free(&writer.timeline);
}
