/* Which sinks get which VM's samples, and at what rate. */
#include "daemon/engine/internal.h"

void subscriptions_apply(struct engine *engine, struct vm *vm)
{
    if (vm->is_ending)
        return;
    uint64_t period_ns = 0;
    bool has_mode[PROFILE_MODE_COUNT] = {0}, wants_processes = false;
    enum frame_detail details = 0;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        const struct sink *sink = subscription->sink;
        if (vm->handle->binary->vm_facts->is_foreign || !sink->on_sample || !subscription_is_active(subscription, vm))
            continue;
        has_mode[sink->mode] = !vm->timers_failure;
        wants_processes |= !vm->timers_failure && sink->on_process_reading;
        details |= sink->details;
        if (!profile_mode_counts_bytes(sink->mode) && (!period_ns || sink_period_ns(sink) < period_ns))
            period_ns = sink_period_ns(sink);
    }
    vm->slot->wants_lines = details & DETAIL_LINE;
    vm->slot->wants_classes = details & DETAIL_CLASS;
    vm->slot->has_uprobes = executable_use_has_uprobes(&vm->executable);
    waits_enable(vm, has_mode[PROFILE_WALL]);
    bool follows_objects = objects_follow(engine, vm, has_mode[PROFILE_RETAINED]);
    followers_set(engine, vm, FOLLOWER_ALLOCATIONS, has_mode[PROFILE_ALLOC] || follows_objects);
    followers_set(engine, vm, FOLLOWER_PROCESSES, wants_processes);
    /* Last, since a change of the VM's status calls this function again. */
    rate_set(engine, vm, period_ns);
}

struct subscription *subscription_of(const struct vm *vm, const struct sink *sink)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink == sink)
            return subscription;
    }
    return NULL;
}

bool subscription_is_active(const struct subscription *subscription, const struct vm *vm)
{
    return viewer_sees(subscription->sink->viewer, vm->info.uid);
}

static bool subscribe(struct engine *engine, struct vm *vm, struct sink *sink)
{
    if (vm->is_ending || !viewer_sees(sink->viewer, vm->info.uid) || subscription_of(vm, sink) ||
        !sink->wants(sink, &vm->info))
        return false;
    /* Losses carry no time, so those until now go to the sinks that were there. */
    pipeline_deliver_losses(engine, vm);
    struct subscription subscription = {.sink = sink, .since_ns = monotonic_ns(), .until_ns = UINT64_MAX};
    /* Half a period to begin with makes the sink's totals rounded, and not cut. */
    for (size_t bucket = 0; bucket < CREDIT_BUCKETS; bucket++)
        subscription.credit_ns[bucket] = sink_period_ns(sink) / 2;
    ARRAY_PUSH(&vm->subscriptions, subscription);
    if (sink->mode == PROFILE_RETAINED) {
        free(vm->probes_failure);
        vm->probes_failure = NULL;
    }
    if (sink->on_vm)
        sink->on_vm(sink, &vm->info);
    return true;
}

void subscriptions_offer(struct engine *engine, struct vm *vm, struct sink *sink)
{
    if (subscribe(engine, vm, sink))
        subscriptions_apply(engine, vm);
}

void subscriptions_offer_all(struct engine *engine, struct vm *vm)
{
    ARRAY_FOREACH (sink, &engine->sinks)
        subscribe(engine, vm, *sink);
    subscriptions_apply(engine, vm);
}

void subscriptions_withdraw(struct engine *engine, struct vm *vm, const struct sink *sink)
{
    const struct subscription *subscription = subscription_of(vm, sink);
    if (!subscription)
        return;
    objects_close(vm, subscription);
    ARRAY_REMOVE(&vm->subscriptions, subscription - vm->subscriptions.items);
    stack_serials_clear(&vm->payer->stack_serials);
    subscriptions_apply(engine, vm);
}

void subscriptions_notify(const struct vm *vm)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_vm)
            subscription->sink->on_vm(subscription->sink, &vm->info);
    }
}
