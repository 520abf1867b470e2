#include "daemon/model/counters/figures.h"
#include "daemon/serve/json.h"
#include "daemon/serve/range.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/clock.h"

#include <errno.h>

enum {
    DEFAULT_POINTS = 300,
    MAX_GAPS_LISTED = 1000,
};

/* The arrays are added as raw text, since a hundred VMs' numbers would make a great many cJSON nodes. */
static void add_cores(cJSON *json, const struct history_timeline *timeline, const struct history_bucket *buckets)
{
    AUTO_BUFFER struct buffer cpu = {0};
    AUTO_BUFFER struct buffer gc = {0};
    double step = (double)timeline->bucket_ns / NS_PER_S;
    buffer_append_text(&cpu, "[");
    buffer_append_text(&gc, "[");
    for (uint32_t i = 0; i < timeline->bucket_count; i++) {
        buffer_printf(&cpu, "%s%.4g", i ? "," : "", buckets[i].cpu_seconds / step);
        buffer_printf(&gc, "%s%.4g", i ? "," : "", buckets[i].gc_seconds / step);
    }
    buffer_append_text(&cpu, "]");
    buffer_append_text(&gc, "]");
    cJSON_AddRawToObject(json, "cpu", cpu.data);
    cJSON_AddRawToObject(json, "gc", gc.data);
}

static void append_figure(struct buffer *text, double value)
{
    buffer_printf(text, value < 10000 ? "%.4g" : "%.0f", value);
}

static double mean_while_known(const struct history_bucket *bucket, enum counter counter)
{
    return counter_in_unit(counter, bucket->integrals[counter] / bucket->known_s[counter]);
}

static void add_counters(cJSON *json, const struct history_timeline *timeline, const struct history_bucket *buckets)
{
    cJSON *counters = cJSON_AddObjectToObject(json, "counters");
    double step = (double)timeline->bucket_ns / NS_PER_S;
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        AUTO_BUFFER struct buffer values = {0};
        bool has_any = false;
        for (uint32_t i = 0; i < timeline->bucket_count; i++) {
            buffer_append_text(&values, i ? "," : "[");
            bool is_known = buckets[i].known_s[counter] > 0;
            if (!is_known)
                buffer_append_text(&values, "null");
            else if (counter_is_level(counter))
                append_figure(&values, mean_while_known(&buckets[i], counter));
            else
                append_figure(&values, counter_in_unit(counter, buckets[i].integrals[counter] / step));
            has_any |= is_known;
        }
        buffer_append_text(&values, "]");
        if (has_any)
            cJSON_AddRawToObject(counters, counter_name(counter), values.data);
    }
}

static void add_dumps(cJSON *json, const struct history_timeline *timeline, const struct history_series *series)
{
    AUTO_BUFFER struct buffer times = {0};
    buffer_append_text(&times, "[");
    for (uint32_t i = 0; *series->vm_id && i < timeline->bucket_count; i++) {
        uint64_t ns = series->buckets[i].dump_ns;
        if (ns)
            buffer_printf(&times, "%s%llu.%03llu", times.size > 1 ? "," : "", ns / NS_PER_S, ns % NS_PER_S / NS_PER_MS);
    }
    buffer_append_text(&times, "]");
    cJSON_AddRawToObject(json, "dumps", times.data);
}

static int compare_lengths(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a < b) - (a > b);
}

/* Where there are too many gaps to list, this is the length of the longest that is left out. */
static uint64_t longest_unlisted_ns(const struct gaps *gaps)
{
    if (gaps->all.count <= MAX_GAPS_LISTED)
        return 0;
    AUTO_FREE uint64_t *lengths = xcalloc(gaps->all.count, sizeof *lengths);
    for (size_t i = 0; i < gaps->all.count; i++)
        lengths[i] = span_length(gaps->all.items[i].span);
    qsort(lengths, gaps->all.count, sizeof *lengths, compare_lengths);
    return lengths[MAX_GAPS_LISTED];
}

static void add_gaps(cJSON *json, const struct gaps *gaps)
{
    cJSON *array = cJSON_AddArrayToObject(json, "gaps");
    uint64_t unlisted_ns = longest_unlisted_ns(gaps);
    ARRAY_FOREACH (gap, &gaps->all) {
        if (span_length(gap->span) <= unlisted_ns)
            continue;
        cJSON *entry = json_append_object(array);
        json_add_duration(entry, "from", gap->span.start_ns);
        json_add_duration(entry, "to", gap->span.end_ns);
        cJSON_AddStringToObject(entry, "reason", gap_reason_name(gap->reason));
        cJSON_AddBoolToObject(entry, "partial", gap->is_partial);
    }
}

static void add_figure(cJSON *json, const char *name, bool is_known, double value)
{
    AUTO_BUFFER struct buffer text = {0};
    append_figure(&text, value);
    cJSON_AddRawToObject(json, name, is_known ? text.data : "null");
}

static void add_means(cJSON *json, const struct history_timeline *timeline, struct span range, uint64_t now_ns)
{
    cJSON *means = cJSON_AddObjectToObject(json, "means");
    range = span_overlap(range, (struct span){0, now_ns});
    uint64_t ns = span_length(range) - gaps_unobserved_ns(&timeline->gaps, range);
    double seconds = ns ? (double)ns / NS_PER_S : 1;
    add_figure(means, "cpu", ns >= NS_PER_MS, timeline->range.cpu_seconds / seconds);
    add_figure(means, "gc", ns >= NS_PER_MS, timeline->range.gc_seconds / seconds);
    cJSON *counters = cJSON_AddObjectToObject(means, "counters");
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        if (timeline->range.known_s[counter] > 0)
            add_figure(counters, counter_name(counter), true, mean_while_known(&timeline->range, counter));
    }
}

static cJSON *json_of_timeline(const struct history_timeline *timeline, struct span range, uint64_t now_ns)
{
    cJSON *json = cJSON_CreateObject();
    json_add_duration(json, "from", timeline->start_ns);
    json_add_duration(json, "to", timeline->start_ns + timeline->bucket_count * timeline->bucket_ns);
    json_add_duration(json, "step", timeline->bucket_ns);
    cJSON *times = cJSON_AddArrayToObject(json, "times");
    for (uint32_t i = 0; i < timeline->bucket_count; i++) {
        uint64_t seconds = (timeline->start_ns + i * timeline->bucket_ns) / NS_PER_S;
        cJSON_AddItemToArray(times, cJSON_CreateNumber((double)seconds));
    }

    cJSON *vms = cJSON_AddArrayToObject(json, "vms");
    ARRAY_FOREACH (series, &timeline->series) {
        cJSON *vm = json_append_object(vms);
        cJSON_AddStringToObject(vm, "vm", series->vm_id);
        json_add_count(vm, "pid", series->pid);
        cJSON_AddStringToObject(vm, "image", series->image);
        add_cores(vm, timeline, series->buckets);
        add_counters(vm, timeline, series->buckets);
        add_dumps(vm, timeline, series);
    }
    add_cores(json, timeline, timeline->sums);
    add_counters(json, timeline, timeline->sums);
    add_gaps(json, &timeline->gaps);
    add_means(json, timeline, range, now_ns);
    return json;
}

int route_get_timeline(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct history_query query;
    uint32_t points = DEFAULT_POINTS;
    if (target_require(&target, &request->parameters, &request->caller, &request->error) < 0 ||
        range_parse_in_unix_time(&query, &request->parameters, &target, unix_ns(), &request->error) < 0 ||
        parameter_number(&request->parameters, "points", 2, HISTORY_MAX_BUCKETS, &points, &request->error) < 0)
        return -EINVAL;
    if (!range_is_given(&request->parameters))
        return error_set(&request->error, -EINVAL, "say when: last=DURATION, or from=TIME&to=TIME");
    int result = range_begin_reading(request);
    if (result < 0)
        return result;

    struct history_timeline timeline;
    if (history_timeline(request->service->history, &query, points, &timeline, &request->error) < 0)
        return -EIO;
    cJSON *json = json_of_timeline(&timeline, (struct span){query.from_ns, query.to_ns}, unix_ns());
    history_timeline_free(&timeline);
    return reply_json(request, 200, json);
}
