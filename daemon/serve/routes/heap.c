#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "daemon/inspect/named_watches.h"
#include "daemon/serve/heap_access.h"
#include "daemon/serve/json.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "profile/summary.h"
#include "util/duration.h"

#include <errno.h>
#include <stdarg.h>

enum {
    MAX_ROWS = 20000,
    LONGEST_WATCH_NAME = 64,
};

#define SHORTEST_GROWTH_NS (100 * NS_PER_MS)

__attribute__((format(printf, 2, 3))) static void add_note(cJSON *json, const char *format, ...)
{
    char note[1024];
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
    cJSON *json = heap_json_new(request, vm, count->time_ns, total);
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

static int reply_count(struct request *request)
{
    AUTO_INSPECTION struct inspection inspection = {0};
    struct heap_count count;
    int result = heap_access_open(&inspection, request);
    if (result < 0 || (result = heap_count_take(&count, &inspection, &request->error)) < 0)
        return result;
    cJSON *json = json_of_count(request, &inspection.vm.info, &count);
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

static cJSON *json_of_comparison(const struct request *request, const struct vm_info *vm,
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

static void add_cut(cJSON *json, const struct heap_watch *watch)
{
    static const char *const names[] = {
        [WATCH_STOPPED] = "stopped", [WATCH_VM_ENDED] = "vm_ended", [WATCH_FAILED] = "failed"};
    const char *cause = watch->outcome == WATCH_STOPPED    ? "it was stopped"
                        : watch->outcome == WATCH_VM_ENDED ? "the VM has ended"
                                                           : watch->error.message;
    cJSON_AddStringToObject(json, "cut_short", names[watch->outcome]);
    add_note(json, "The watch was cut short: %s. Its counts cover %s of the %s that were asked for.", cause,
             duration_format(heap_growth_newest(&watch->growth)->time_ns - watch->growth.first.time_ns).text,
             duration_format(watch->duration_ns).text);
}

/* NULL until there are two counts. */
static cJSON *json_of_growth(const struct request *request, const struct heap_watch *watch)
{
    struct heap_comparison comparison;
    if (!heap_growth_compare(&watch->growth, &comparison))
        return NULL;
    cJSON *json = json_of_comparison(request, &watch->vm, &comparison);
    ARRAY_FREE(&comparison.classes);
    if (watch->outcome != WATCH_UNDER_WAY && watch->outcome != WATCH_COMPLETE)
        add_cut(json, watch);
    return json;
}

static int reply_growth(struct request *request, uint64_t duration_ns)
{
    struct heap_watch watch = {0};
    int result = heap_access_open(&watch.inspection, request);
    if (result == 0) {
        struct hangup hangup = request_hangup(request);
        heap_watch_begin(&watch, duration_ns);
        heap_watch_run(&watch, heap_pause_until_hangup, &hangup);
        bool has_changed_hands = watch.outcome == WATCH_FAILED && watch.status == -ESRCH;
        cJSON *json = has_changed_hands ? NULL : json_of_growth(request, &watch);
        result =
            json ? reply_json(request, 200, json) : error_set(&request->error, watch.status, "%s", watch.error.message);
    }
    heap_watch_clear(&watch);
    return result;
}

static int parse_growth(struct request *request, uint64_t *growth_ns)
{
    return parameter_duration(&request->parameters, "growth", SHORTEST_GROWTH_NS, LIMIT_RECORDING_SECONDS * NS_PER_S,
                              growth_ns, &request->error);
}

int route_get_heap(struct request *request)
{
    uint64_t growth_ns = 0;
    bool wants_retained = false;
    const char *class_name = parameter_text(&request->parameters, "paths");
    if (parse_growth(request, &growth_ns) < 0 ||
        parameter_flag(&request->parameters, "retained", &wants_retained, &request->error) < 0)
        return -EINVAL;
    if ((growth_ns != 0) + wants_retained + (class_name != NULL) > 1)
        return error_set(&request->error, -EINVAL, "give only one of growth, paths and retained");
    if (wants_retained)
        return route_get_heap_retained(request);
    if (parameters_check(&request->parameters, "growth paths retained", &request->error) < 0)
        return -EINVAL;
    if (class_name)
        return route_get_heap_paths(request, class_name);
    return growth_ns ? reply_growth(request, growth_ns) : reply_count(request);
}

static cJSON *json_of_watch(const struct request *request, struct heap_watch *watch)
{
    cJSON *json = cJSON_CreateObject();
    pthread_mutex_lock(&watch->lock);
    cJSON_AddStringToObject(json, "state", watch->outcome == WATCH_UNDER_WAY ? "watching" : "ended");
    json_add_duration(json, "seconds", watch->duration_ns);
    json_add_duration(json, "elapsed", (watch->ended_ns ?: steady_ns()) - watch->started_ns);
    cJSON_AddStringToObject(json, "error", watch->status < 0 ? watch->error.message : "");
    cJSON_AddItemToObject(json, "growth", json_of_growth(request, watch) ?: cJSON_CreateNull());
    pthread_mutex_unlock(&watch->lock);
    return json;
}

static int start_watch(struct request *request, const char *name, uint64_t duration_ns)
{
    struct heap_watch *watch = xcalloc(1, sizeof *watch);
    int result = heap_access_open(&watch->inspection, request);
    if (result == 0) {
        heap_watch_begin(watch, duration_ns);
        return named_watches_start(request->service->watches, request->account, name, watch, &request->error);
    }
    heap_watch_clear(watch);
    free(watch);
    return result;
}

/* All of it is GET, so that a read-only token can watch, and a request whose reply was lost can be sent again. */
int route_get_heap_watch(struct request *request)
{
    uint64_t growth_ns = 0;
    bool should_stop = false;
    const char *given = parameter_text(&request->parameters, "name");
    if (parse_growth(request, &growth_ns) < 0 ||
        parameter_flag(&request->parameters, "stop", &should_stop, &request->error) < 0)
        return -EINVAL;
    if (!given || strlen(given) > LONGEST_WATCH_NAME)
        return error_set(&request->error, -EINVAL, "name: give the watch a name of up to %d bytes", LONGEST_WATCH_NAME);

    struct named_watches *watches = request->service->watches;
    AUTO_FREE char *name = xasprintf("%s/%s", request->argument, given);
    struct heap_watch *watch = named_watches_find(watches, request->account, name, should_stop);
    int result = !watch && growth_ns ? start_watch(request, name, growth_ns) : 0;
    if (result < 0)
        return result;
    watch = watch ?: named_watches_find(watches, request->account, name, should_stop);
    if (!watch)
        return error_set(&request->error, -ENOENT,
                         "there is no watch '%s' of that VM; one that nobody asks about for %d s is discarded, and "
                         "none outlives the daemon",
                         given, LIMIT_UNASKED_WATCH_SECONDS);
    result = request_begin_query(request) ?: reply_json(request, 200, json_of_watch(request, watch));
    named_watches_release(watches, watch);
    return result;
}
