/* Waiting until the loop has caught up with a moment, as far as one viewer is concerned. */
#include "daemon/engine/internal.h"

/* How long root waits for other users' VMs. It is long enough to parse a new VM's executable. */
#define OTHERS_LIMIT_NS (500 * NS_PER_MS)

struct sync {
    struct message message;
    uint32_t viewer;
    const struct sink *sink;
    uint64_t start_ns, limit_ns;

    uint64_t jobs_ns; /* jobs from before then are waited for; 0 until the message is first handled */
    bool is_second_round;
};

/* Work that another user pays for is work that they can stall, so root and the daemon soon stop waiting for it. */
static bool waits_for(const struct sync *sync, uint32_t owner, uint32_t payer, uint64_t now_ns)
{
    if (!viewer_sees(sync->viewer, 0))
        return sync->viewer == owner;
    return payer == 0 || now_ns < sync->start_ns + (sync->viewer == 0 ? OTHERS_LIMIT_NS : SYNC_LIMIT_NS);
}

static bool is_before(uint64_t time_ns, uint64_t limit_ns)
{
    return time_ns && time_ns < limit_ns;
}

static bool is_vm_behind(const struct vm *vm, const struct sync *sync, uint64_t now_ns)
{
    if (backlog_has_older(&vm->backlog, sync->start_ns))
        return true;
    /* Its sinks hear of its end in the next step, unless a follower holds that up. */
    if (vm->is_ending)
        return followers_have_ended(vm);
    return is_before(vm->image_job_ns, sync->jobs_ns) || is_before(vm->waits_job_ns, sync->jobs_ns) ||
           is_before(vm->waits_lack_ns, sync->jobs_ns) || is_before(vm->timers_job_ns, sync->jobs_ns) ||
           (vm->revisited_ns <= sync->jobs_ns && revisit_is_awaited(vm, now_ns));
}

static bool is_behind(struct engine *engine, const struct sync *sync, uint64_t now_ns)
{
    ARRAY_FOREACH (each, &engine->vms) {
        struct vm *vm = *each;
        if (!viewer_sees(sync->viewer, 0) && ownership_is_passing_to(engine, vm, sync->viewer))
            return true;
        bool is_meant =
            waits_for(sync, vm->info.uid, vm->info.payer, now_ns) || (sync->sink && subscription_of(vm, sync->sink));
        if (is_meant && is_vm_behind(vm, sync, now_ns))
            return true;
    }
    MAP_FOREACH (user, &engine->users) {
        if (waits_for(sync, user->key, user->key, now_ns) && discovery_is_behind(user->pointer, sync->jobs_ns))
            return true;
    }
    return false;
}

static bool handle_sync(struct engine *engine, struct message *message)
{
    struct sync *sync = (struct sync *)message;
    uint64_t now_ns = monotonic_ns();
    if (!sync->jobs_ns && !sync->sink)
        revisits_hasten(engine, sync->viewer, now_ns);
    sync->jobs_ns = sync->jobs_ns ?: now_ns;
    /* The second round is for what the first round's jobs led to: a VM that was found has its image read. */
    if (!sync->is_second_round && !is_behind(engine, sync, now_ns)) {
        sync->is_second_round = true;
        sync->jobs_ns = now_ns;
    }
    bool is_done = sync->is_second_round && !is_behind(engine, sync, now_ns);
    return is_done || loop_gives_up(engine, sync->viewer, sync->start_ns + sync->limit_ns);
}

void sync_with(struct engine *engine, uint32_t viewer, const struct sink *sink, uint64_t limit_ns)
{
    struct sync sync = {.viewer = viewer, .sink = sink, .start_ns = monotonic_ns(), .limit_ns = limit_ns};
    loop_ask(engine, viewer, &sync.message, handle_sync);
}

void engine_sync(struct engine *engine, uint32_t viewer)
{
    sync_with(engine, viewer, NULL, SYNC_LIMIT_NS);
}
