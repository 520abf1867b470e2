#include "daemon/serve/json.h"
#include "daemon/serve/range.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/clock.h"

#include <errno.h>

enum {
    DEFAULT_POINTS = 300,
};

/* As ready text, since a hundred VMs' numbers would make a great many cJSON nodes. */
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
        for (uint32_t i = 0; i < timeline->bucket_count; i++) {
            sums[i].cpu_seconds += series->buckets[i].cpu_seconds;
            sums[i].gc_seconds += series->buckets[i].gc_seconds;
        }
    }
    add_cores(json, timeline, sums);
    return json;
}

int route_get_timeline(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct history_query query;
    uint32_t points = DEFAULT_POINTS;
    if (target_require(&target, &request->parameters, &request->caller, &request->error) < 0 ||
        range_parse(&query, &request->parameters, &target, unix_ns(), &request->error) < 0 ||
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
