#include "daemon/serve/heap_access.h"

#include "daemon/host/stated_limits.h"
#include "daemon/record/selection.h"
#include "daemon/serve/target_parameters.h"

int heap_access_open(struct inspection *inspection, struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct vm_info vm;
    int result = target_parse_name(&target, request->argument, &request->caller, &request->error);
    if (result < 0 || (result = selection_find_one(&target, &request->service->source, &vm, &request->error)) < 0 ||
        (result = request_begin_query(request)) < 0 ||
        (result = inspection_open_heap(inspection, request->service->engine,
                                       (struct asker){request->caller.uid, request->caller.uid}, vm.id,
                                       &request->error)) < 0)
        return result;
    inspection_allow(inspection, &(struct patience){.deadline_ns = monotonic_ns() + LIMIT_HEAP_SECONDS * NS_PER_S,
                                                    .stop_fd = &request->service->stop_fd});
    return 0;
}

int heap_pause_until_hangup(void *hangup, uint64_t ns, struct error *error)
{
    return hangup_wait(hangup, ns, error);
}

cJSON *heap_json_new(const struct request *request, const struct vm_info *vm, uint64_t time_ns, struct cog_amount total)
{
    cJSON *json = cJSON_CreateObject();
    json_add_count(json, "pid", caller_shown_pid(&request->caller, vm));
    cJSON_AddStringToObject(json, "vm", vm->id);
    cJSON_AddStringToObject(json, "image", vm->image);
    json_add_time(json, "time", time_ns);
    cJSON_AddArrayToObject(json, "notes");
    json_add_count(json, "instances", total.instances);
    json_add_count(json, "bytes", total.bytes);
    return json;
}
