/* What other threads ask about the VMs. They get copies. */
#include "daemon/engine/internal.h"

#include <errno.h>

_Static_assert((int)ENGINE_MAX_REASONS > (int)INCOMPLETE_REASON_COUNT, "the status has room for each reason");

/* A collection can spoil a reading of an image that is loaded. It is tried again for this long. */
#define SETTLING_LIMIT_NS (100 * NS_PER_MS)

/* What a user is shown must be theirs now, and not only at the last check. */
static bool is_shown(struct engine *engine, struct vm *vm, uint32_t viewer)
{
    if (vm->is_ending || !viewer_sees(viewer, vm->info.uid))
        return false;
    ownership_check(engine, vm);
    return viewer_sees(viewer, vm->info.uid);
}

struct list_request {
    struct message message;
    uint32_t viewer;
    ARRAY(struct vm_info) vms;
};

static bool handle_list(struct engine *engine, struct message *message)
{
    struct list_request *request = (struct list_request *)message;
    ARRAY_FOREACH (vm, &engine->vms) {
        if (is_shown(engine, *vm, request->viewer))
            ARRAY_PUSH(&request->vms, (*vm)->info);
    }
    return true;
}

struct vm_info *engine_list(struct engine *engine, uint32_t viewer, size_t *count)
{
    struct list_request request = {.viewer = viewer};
    ARRAY_RESERVE(&request.vms, 1);
    loop_ask(engine, viewer, &request.message, handle_list);
    *count = request.vms.count;
    return request.vms.items;
}

struct status_request {
    struct message message;
    uint32_t viewer;
    struct engine_status *status;
};

static void add_user(struct engine_status *status, const struct engine_user *user)
{
    status->counts.taken += user->counts.taken;
    status->counts.lost += user->counts.lost;
    status->counts.incomplete += user->counts.incomplete;
    status->counts.truncated += user->counts.truncated;
    for (int reason = 0; reason < LOST_REASON_COUNT; reason++)
        status->lost_reasons[reason].count += user->lost[reason];
    for (int reason = COG_END_FIRST_INCOMPLETE; reason < INCOMPLETE_REASON_COUNT; reason++)
        status->incomplete_reasons[reason - COG_END_FIRST_INCOMPLETE].count += user->incomplete[reason];
}

static bool handle_status(struct engine *engine, struct message *message)
{
    const struct status_request *request = (struct status_request *)message;
    ARRAY_FOREACH (vm, &engine->vms)
        request->status->vm_count += is_shown(engine, *vm, request->viewer);
    MAP_FOREACH (user, &engine->users) {
        if (viewer_sees(request->viewer, user->key))
            add_user(request->status, user->pointer);
    }
    return true;
}

void engine_status(struct engine *engine, uint32_t viewer, struct engine_status *status)
{
    *status = (struct engine_status){.uses_uprobes = engine->uses_uprobes};
    for (int reason = COG_END_FIRST_INCOMPLETE; reason < INCOMPLETE_REASON_COUNT; reason++)
        status->incomplete_reasons[reason - COG_END_FIRST_INCOMPLETE].name = incomplete_reason_name(reason);
    status->lost_reasons[LOST_IN_FULL_RING].name = "ring buffer full";
    status->lost_reasons[LOST_TO_SLOW_WALK].name = "rate too high for the depth";
    status->lost_reasons[LOST_OVER_SHARE].name = "over the user's share";
    status->lost_reasons[LOST_BEFORE_TIMERS].name = "the VM could not be sampled yet";
    if (viewer_sees(viewer, 0))
        sampler_run_time(engine->sampler, &status->bpf_runs, &status->bpf_run_time_ns);
    struct status_request request = {.viewer = viewer, .status = status};
    loop_ask(engine, viewer, &request.message, handle_status);
}

struct view_request {
    struct message message;
    uint32_t viewer;
    const char *vm_id;
    bool needs_image;
    uint64_t start_ns;
    struct vm_view *view;
    int status;
};

/* Asks for the image now, since the loop seldom reads that of a VM which nothing samples. -EINPROGRESS until then. */
static int await_image(struct engine *engine, struct vm *vm, uint64_t start_ns)
{
    bool is_fresh = vm->image_read_ns > start_ns;
    uint64_t waited_ns = monotonic_ns() - start_ns;
    if (vm->image.is_settled || vm->info.status != VM_SAMPLED || (vm->image.is_loaded && waited_ns > SETTLING_LIMIT_NS))
        return 0;
    if (is_fresh && !vm->image.is_loaded)
        return -EBUSY;
    image_request(engine, vm);
    return waited_ns > SYNC_LIMIT_NS ? -ETIMEDOUT : -EINPROGRESS;
}

static bool handle_view(struct engine *engine, struct message *message)
{
    struct view_request *request = (struct view_request *)message;
    request->status = -ESRCH;
    ARRAY_FOREACH (each, &engine->vms) {
        struct vm *vm = *each;
        if (strcmp(vm->info.id, request->vm_id) != 0 || !is_shown(engine, vm, request->viewer))
            continue;
        request->status = request->needs_image ? await_image(engine, vm, request->start_ns) : 0;
        if (request->status == 0)
            *request->view = (struct vm_view){.handle = vm_handle_hold(vm->handle),
                                              .info = vm->info,
                                              .stamp = vm->ownership.users.stamp,
                                              .target = vm->slot->target,
                                              .smalltalk_tid = vm->slot->smalltalk_tid,
                                              .has_started = vm->slot->has_started,
                                              .details = vm_wanted_details(vm)};
        break;
    }
    return request->status != -EINPROGRESS;
}

int engine_view_vm(struct engine *engine, struct asker asker, const char *vm_id, bool needs_image, struct vm_view *view)
{
    struct view_request request = {
        .viewer = asker.viewer, .vm_id = vm_id, .needs_image = needs_image, .start_ns = monotonic_ns(), .view = view};
    loop_ask(engine, asker.payer, &request.message, handle_view);
    return request.status;
}
