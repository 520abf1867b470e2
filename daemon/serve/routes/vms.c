#include "daemon/record/selection.h"
#include "daemon/serve/json.h"
#include "daemon/serve/range.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/clock.h"

#include <errno.h>

enum {
    MAX_NOTES = 5
};

struct listing {
    ARRAY(struct history_vm) vms;
};

static bool is_listed(const struct listing *listing, size_t among_first, const char *id)
{
    for (size_t i = 0; i < among_first; i++) {
        if (strcmp(listing->vms.items[i].info.id, id) == 0)
            return true;
    }
    return false;
}

static void add_running(struct listing *listing, const struct service *service, const struct target *target,
                        uint64_t until_ns)
{
    size_t count;
    AUTO_FREE struct vm_info *running = selection_list(target, &service->source, &count);
    for (size_t i = 0; i < count; i++) {
        struct history_vm vm = {.info = running[i]};
        snprintf(vm.daemon_labels, sizeof vm.daemon_labels, "%s", service->labels);
        if (vm.info.started_ns < until_ns)
            ARRAY_PUSH(&listing->vms, vm);
    }
}

/* History has no end for a VM that ended while it could not be written. */
static void end_if_gone(struct history_vm *vm, const struct vm_info *running, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(running[i].id, vm->info.id) == 0)
            return;
    }
    vm->info.ended_ns = later_of(vm->last_ns, vm->info.started_ns);
    vm->info.is_end_unknown = true;
}

static int add_past(struct listing *listing, struct request *request, const struct history_query *query)
{
    AUTO_FREE struct history_vm *stored = NULL;
    size_t count, running_count = listing->vms.count;
    int result = range_begin_reading(request);
    if (result < 0)
        return result;
    if (history_vms(request->service->history, query, &stored, &count, &request->error) < 0)
        return -EIO;
    size_t live_count;
    AUTO_FREE struct vm_info *live = engine_list(request->service->engine, request->caller.uid, &live_count);
    for (size_t i = 0; i < count; i++) {
        if (is_listed(listing, running_count, stored[i].info.id))
            continue;
        if (!stored[i].info.ended_ns)
            end_if_gone(&stored[i], live, live_count);
        ARRAY_PUSH(&listing->vms, stored[i]);
    }
    return 0;
}

static int by_start(const void *left, const void *right)
{
    const struct vm_info *a = &((const struct history_vm *)left)->info, *b = &((const struct history_vm *)right)->info;
    return a->started_ns == b->started_ns ? strcmp(a->id, b->id) : a->started_ns < b->started_ns ? -1 : 1;
}

/* Free the listing only after a success. */
static int list_vms(struct listing *listing, struct request *request, const struct target *target)
{
    bool has_range = range_is_given(&request->parameters), with_past = has_range;
    struct history_query query;
    if (parameter_flag(&request->parameters, "past", &with_past, &request->error) < 0 ||
        range_parse(&query, &request->parameters, target, unix_ns(), &request->error) < 0)
        return -EINVAL;

    add_running(listing, request->service, target, has_range ? query.to_ns : UINT64_MAX);
    if (!has_range)
        query.to_ns = 0;
    int result = with_past && request->service->history ? add_past(listing, request, &query) : 0;
    if (result < 0)
        ARRAY_FREE(&listing->vms);
    else if (listing->vms.count)
        qsort(listing->vms.items, listing->vms.count, sizeof *listing->vms.items, by_start);
    return result;
}

/* The reply is an array, so what it may lack is said in headers. */
static void note_unexamined(struct request *request, const struct target *target, bool is_empty)
{
    struct engine *engine = request->service->engine;
    struct error reason;
    if (is_empty && selection_check_examined(target, engine, &reason) < 0)
        reply_header(request, "St-Spy-Note", "%s", reason.message);
    if (target->kind == TARGET_PID || target->kind == TARGET_VM)
        return;
    if (engine_check_parser(engine, &reason) < 0 || engine_check_loop(engine, &reason) < 0)
        reply_header(request, "St-Spy-Note", "new VMs may be missed: %s", reason.message);
    size_t count;
    AUTO_FREE struct unexamined *first = selection_unexamined(engine, &request->caller, &count);
    for (size_t i = 0; i < count && i < MAX_NOTES; i++)
        reply_header(request, "St-Spy-Note", "pid %u could not be examined yet: %s", first[i].pid,
                     first[i].reason.message);
    if (count > MAX_NOTES)
        reply_header(request, "St-Spy-Note", "%zu more processes could not be examined yet", count - MAX_NOTES);
}

int route_get_vms(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct listing listing = {0};
    int result = target_parse(&target, &request->parameters, &request->caller, &request->error);
    if (result >= 0)
        result = list_vms(&listing, request, &target);
    if (result < 0)
        return result;
    cJSON *array = cJSON_CreateArray();
    ARRAY_FOREACH (vm, &listing.vms)
        cJSON_AddItemToArray(array, json_of_vm(&vm->info, vm->daemon_labels, &request->caller));
    bool is_empty = listing.vms.count == 0;
    ARRAY_FREE(&listing.vms);
    result = reply_json(request, 200, array);
    note_unexamined(request, &target, is_empty);
    return result;
}

int route_get_vm(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct listing listing = {0};
    int result = target_parse_name(&target, request->argument, &request->caller, &request->error);
    if (result >= 0)
        result = list_vms(&listing, request, &target);
    if (result < 0)
        return result;
    if (listing.vms.count == 0) {
        if ((result = selection_check_examined(&target, request->service->engine, &request->error)) < 0)
            return result;
        AUTO_FREE char *what = target_describe(&target);
        return error_set(&request->error, -ESRCH, "there is no %s; 'st-spyctl list --past' shows the VMs", what);
    }
    const struct history_vm *newest = &listing.vms.items[listing.vms.count - 1];
    cJSON *json = json_of_vm(&newest->info, newest->daemon_labels, &request->caller);
    ARRAY_FREE(&listing.vms);
    return reply_json(request, 200, json);
}
