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
