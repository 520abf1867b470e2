#include "daemon/host/stated_limits.h"
#include "daemon/inspect/heap_growth.h"
#include "daemon/serve/heap_access.h"
#include "daemon/serve/json.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "profile/summary.h"

#include <errno.h>
#include <stdarg.h>

enum {
    MAX_ROWS = 20000
};

#define SHORTEST_GROWTH_NS (100 * NS_PER_MS)
#define WATCH_INTERVAL_NS (10 * NS_PER_MS)

__attribute__((format(printf, 2, 3))) static void add_note(cJSON *json, const char *format, ...)
{
    char note[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    cJSON_AddItemToArray(cJSON_GetObjectItem(json, "notes"), cJSON_CreateString(note));
}

static void add_amount(cJSON *json, struct cog_amount amount)
{
    json_add_count(json, "instances", amount.instances);
    json_add_count(json, "bytes", amount.bytes);
}

/* The reply for a count, with `classes` still empty. */
static cJSON *json_of_count(const struct request *request, const struct vm_info *vm, const struct heap_count *count)
{
    struct cog_amount total = {0};
    ARRAY_FOREACH (class, &count->census.classes) {
        total.instances += class->all.instances;
        total.bytes += class->all.bytes;
    }
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "pid", caller_shown_pid(&request->caller, vm));
    cJSON_AddStringToObject(json, "vm", vm->id);
    cJSON_AddStringToObject(json, "image", vm->image);
    json_add_time(json, "time", count->time_ns);
    cJSON_AddArrayToObject(json, "notes");
    add_amount(json, total);
    json_add_count(json, "hidden_bytes", count->census.hidden_bytes);
    cJSON_AddArrayToObject(json, "classes");
    if (count->census.is_damaged)
        add_note(json, "A part of the heap made no sense, and is left out.");
    if (count->census.is_damaged && count->census.damaged_bytes)
        add_note(json, "That part has at least %s bytes.", count_format(count->census.damaged_bytes).text);
    if (count->census.names_left_out)
        add_note(json, "The classes' names take more than %d MiB, so %s more are shown as unnamed.",
                 COG_MAX_CLASS_NAME_BYTES >> 20, count_format(count->census.names_left_out).text);
    return json;
}

/* Returns the new row, or NULL for one of the `count` that is past MAX_ROWS. */
static cJSON *add_row(cJSON *json, size_t index, size_t count, const char *name, struct cog_amount amount)
{
    if (index == MAX_ROWS)
        add_note(
            json,
            "There are more classes than a reply holds, so the last %s of %s are left out. They are in the totals.",
            count_format(count - MAX_ROWS).text, count_format(count).text);
    if (index >= MAX_ROWS)
        return NULL;
    cJSON *row = json_append_object(cJSON_GetObjectItem(json, "classes"));
    cJSON_AddStringToObject(row, "name", name);
    add_amount(row, amount);
    return row;
}

static int by_bytes(const void *left, const void *right)
{
    const struct cog_class_count *a = left, *b = right;
    return a->all.bytes == b->all.bytes ? strcmp(a->name, b->name) : a->all.bytes > b->all.bytes ? -1 : 1;
}

static int reply_count(struct request *request, struct inspection *inspection)
{
    struct heap_count count;
    int result = heap_count_take(&count, inspection, &request->error);
    if (result < 0)
        return result;
    cJSON *json = json_of_count(request, &inspection->vm.info, &count);
    add_note(json, "Garbage that has not been collected yet is counted too.");
    struct cog_class_count *classes = count.census.classes.items;
    if (classes)
        qsort(classes, count.census.classes.count, sizeof *classes, by_bytes);
    for (size_t i = 0; classes && i < count.census.classes.count; i++)
        add_row(json, i, count.census.classes.count, classes[i].name, classes[i].all);
    cog_census_clear(&count.census);
    return reply_json(request, 200, json);
}

static const char *describe(const struct heap_comparison *comparison)
{
    if (comparison->before->follows_full_gc && comparison->after->follows_full_gc)
        return "Both counts were taken just after a full collection, so they hold little garbage.";
    if (comparison->after->follows_full_gc)
        return "Only the later count followed a full collection. Garbage in the earlier one can hide growth.";
    if (comparison->before->follows_full_gc)
        return "Only the earlier count followed a full collection, so some of the growth may be garbage.";
    return "Neither count followed a full collection, so some of the growth may be garbage.";
}

static cJSON *json_of_growth(const struct request *request, const struct vm_info *vm,
                             const struct heap_comparison *comparison)
{
    const struct heap_count *before = comparison->before, *after = comparison->after;
    cJSON *json = json_of_count(request, vm, after);
    json_add_time(json, "from", before->time_ns);
    json_add_time(json, "to", after->time_ns);
    json_add_count(json, "full_collections", after->census.full_gcs - before->census.full_gcs);
    add_note(json, "%s", describe(comparison));
    uint64_t in_eden = 0;
    ARRAY_FOREACH (class, &after->census.classes)
        in_eden += class->in_eden.instances;
    if (comparison->leaves_out_eden)
        add_note(json, "The classes leave out objects that have not yet survived a scavenge: %s in the later count.",
                 count_format(in_eden).text);
    if (before->census.is_damaged && !after->census.is_damaged)
        add_note(json, "A part of the heap made no sense in the earlier count, and so shows as growth.");
    for (size_t i = 0; i < comparison->classes.count; i++) {
        const struct class_growth *class = &comparison->classes.items[i];
        cJSON *row = add_row(json, i, comparison->classes.count, class->name, class->amount);
        if (!row)
            break;
        cJSON_AddNumberToObject(row, "instances_grown", (double)class->instances);
        cJSON_AddNumberToObject(row, "bytes_grown", (double)class->bytes);
    }
    return json;
}

static int reply_growth(struct request *request, struct inspection *inspection, uint64_t duration_ns)
{
    struct heap_growth growth = {0};
    struct heap_comparison comparison = {0};
    struct hangup hangup = request_hangup(request);
    int result = heap_growth_watch(&growth, inspection, &request->error);
    for (uint64_t end_ns = monotonic_ns() + duration_ns; result == 0 && monotonic_ns() < end_ns;) {
        result = hangup_wait(&hangup, WATCH_INTERVAL_NS, &request->error);
        heap_access_renew(inspection, request);
        result = result < 0 ? result : heap_growth_watch(&growth, inspection, &request->error);
    }
    heap_access_renew(inspection, request);
    if (result == 0 && (result = heap_growth_finish(&growth, inspection, &comparison, &request->error)) == 0)
        result = reply_json(request, 200, json_of_growth(request, &inspection->vm.info, &comparison));
    ARRAY_FREE(&comparison.classes);
    heap_growth_free(&growth);
    return result;
}

int route_get_heap(struct request *request)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    uint64_t growth_ns = 0;
    int result = parameter_duration(&request->parameters, "growth", SHORTEST_GROWTH_NS,
                                    LIMIT_RECORDING_SECONDS * NS_PER_S, &growth_ns, &request->error);
    if (result < 0 || (result = heap_access_open(&inspection, request)) < 0)
        return result;
    return growth_ns ? reply_growth(request, &inspection, growth_ns) : reply_count(request, &inspection);
}
