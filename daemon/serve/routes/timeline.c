#include "daemon/serve/json.h"
#include "daemon/serve/range.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/clock.h"

#include <errno.h>

enum {
    DEFAULT_POINTS = 300,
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

static void add_counters(cJSON *json, const struct history_timeline *timeline, const struct history_bucket *buckets)
{
    cJSON *counters = cJSON_AddObjectToObject(json, "counters");
    double step = (double)timeline->bucket_ns / NS_PER_S;
    for (int counter = 0; counter < COUNTER_COUNT; counter++) {
        AUTO_BUFFER struct buffer values = {0};
        bool has_any = false;
        for (uint32_t i = 0; i < timeline->bucket_count; i++) {
            buffer_append_text(&values, i ? "," : "[");
            bool is_known = buckets[i].counters.known >> counter & 1;
            double value =
                is_known ? counter_in_unit(counter, counter_bucket_value(&buckets[i].counters, counter, step)) : 0;
            if (!is_known)
                buffer_append_text(&values, "null");
            else
                buffer_printf(&values, value < 10000 ? "%.4g" : "%.0f", value);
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

static cJSON *json_of_timeline(const struct history_timeline *timeline)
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

    AUTO_FREE struct history_bucket *sums = xcalloc(timeline->bucket_count + 1, sizeof *sums);
    cJSON *vms = cJSON_AddArrayToObject(json, "vms");
    ARRAY_FOREACH (series, &timeline->series) {
        cJSON *vm = json_append_object(vms);
        cJSON_AddStringToObject(vm, "vm", series->vm_id);
        json_add_count(vm, "pid", series->pid);
        cJSON_AddStringToObject(vm, "image", series->image);
        add_cores(vm, timeline, series->buckets);
        add_counters(vm, timeline, series->buckets);
        add_dumps(vm, timeline, series);
        for (uint32_t i = 0; i < timeline->bucket_count; i++) {
            sums[i].cpu_seconds += series->buckets[i].cpu_seconds;
            sums[i].gc_seconds += series->buckets[i].gc_seconds;
            counter_bucket_join(&sums[i].counters, &series->buckets[i].counters);
        }
    }
    add_cores(json, timeline, sums);
    add_counters(json, timeline, sums);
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
    cJSON *json = json_of_timeline(&timeline);
    history_timeline_free(&timeline);
    return reply_json(request, 200, json);
}
