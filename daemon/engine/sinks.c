/* Which sinks get which VM's samples, and at what rate. */
#include "daemon/engine/internal.h"

#include <stdio.h>

static uint64_t period_of(const struct sink *sink)
{
    return NS_PER_S / sink->rate_hz;
}

static void follow_fastest_sink(struct engine *engine, struct vm *vm)
{
    uint64_t period_ns = 0;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (!period_ns || period_of(subscription->sink) < period_ns)
            period_ns = period_of(subscription->sink);
    }
    if (vm->is_ending || vm->info.status == VM_UNSUPPORTED || period_ns == vm->timers.period_ns)
        return;

    vm->slot->wants_anchors = period_ns > 0;
    if (period_ns == 0) {
        timers_stop(&vm->timers);
        return;
    }
    int status = timers_set(&vm->timers, vm->process, sampler_timer_program(engine->sampler), period_ns);
    if (status == 0)
        return;
    log_warning("cannot open a timer on pid %u: %s", vm->info.pid, strerror(-status));
    if (vm->timers.period_ns == 0) {
        vm->info.status = VM_UNSUPPORTED;
        snprintf(vm->info.reason, sizeof vm->info.reason,
                 "the kernel refused a perf event on it (%s); check the daemon's capabilities and limit of open files",
                 strerror(-status));
        sinks_notify(vm);
    }
}

static size_t index_of(const struct vm *vm, const struct sink *sink)
{
    size_t index = 0;
    while (index < vm->subscriptions.count && vm->subscriptions.items[index].sink != sink)
        index++;
    return index;
}

void sinks_offer(struct engine *engine, struct vm *vm)
{
    ARRAY_FOREACH (sink, &engine->sinks) {
        if (vm->is_ending || index_of(vm, *sink) < vm->subscriptions.count || !(*sink)->wants(*sink, &vm->info))
            continue;
        struct subscription subscription = {.sink = *sink, .since_ns = monotonic_ns(), .until_ns = UINT64_MAX};
        /* So that totals are rounded, and not cut. */
        for (size_t lane = 0; lane < CREDIT_LANES; lane++)
            subscription.credit_ns[lane] = period_of(*sink) / 2;
        ARRAY_PUSH(&vm->subscriptions, subscription);
        if ((*sink)->on_vm)
            (*sink)->on_vm(*sink, &vm->info);
    }
    follow_fastest_sink(engine, vm);
}

/* The sink still gets the samples taken until now, and no later ones. */
void sinks_close(struct vm *vm, const struct sink *sink)
{
    size_t index = index_of(vm, sink);
    if (index < vm->subscriptions.count)
        vm->subscriptions.items[index].until_ns = monotonic_ns();
}

void sinks_withdraw(struct engine *engine, struct vm *vm, const struct sink *sink)
{
    size_t index = index_of(vm, sink);
    if (index == vm->subscriptions.count)
        return;
    ARRAY_REMOVE(&vm->subscriptions, index);
    follow_fastest_sink(engine, vm);
}

void sinks_notify(const struct vm *vm)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_vm)
            subscription->sink->on_vm(subscription->sink, &vm->info);
    }
}

void sinks_deliver(struct vm *vm, struct sample *sample, uint64_t time_ns, uint64_t cpu_time_ns)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        struct sink *sink = subscription->sink;
        bool is_late = time_ns > subscription->until_ns && !(sample->flags & SAMPLE_LOST);
        if (time_ns < subscription->since_ns || is_late || !sink->on_sample)
            continue;
        uint64_t *credit_ns = &subscription->credit_ns[sample->track.tid % CREDIT_LANES];
        *credit_ns += cpu_time_ns;
        sample->weight = *credit_ns / period_of(sink);
        *credit_ns %= period_of(sink);
        if (sample->weight)
            sink->on_sample(sink, sample);
    }
}
