/* Which sinks get which VM's samples, and at what rate. */
#include "daemon/engine/internal.h"

#include <stdio.h>

static uint64_t period_of(const struct sink *sink)
{
    return NS_PER_S / sink->rate_hz;
}

static void set_timers(struct engine *engine, struct vm *vm, uint64_t period_ns)
{
    if (period_ns == vm->timers.period_ns)
        return;

    vm->slot->period_ns = period_ns;
    vm->slot->slow_tick_ns = 0;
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

static void follow_sinks(struct engine *engine, struct vm *vm)
{
    if (vm->is_ending || vm->info.status == VM_UNSUPPORTED)
        return;
    uint64_t period_ns = 0;
    bool has_mode[PROFILE_ALLOC + 1] = {0}, wants_processes = false;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        const struct sink *sink = subscription->sink;
        if (!sink->on_sample)
            continue;
        has_mode[sink->mode] = true;
        wants_processes |= sink->on_process_reading != NULL;
        if (sink->mode != PROFILE_ALLOC && (!period_ns || period_of(sink) < period_ns))
            period_ns = period_of(sink);
    }
    set_timers(engine, vm, period_ns);
    waits_follow(engine, vm, has_mode[PROFILE_WALL]);
    allocations_follow(engine, vm, has_mode[PROFILE_ALLOC]);
    process_sampler_follow(engine, vm, wants_processes);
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
    follow_sinks(engine, vm);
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
    follow_sinks(engine, vm);
}

void sinks_notify(const struct vm *vm)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_vm)
            subscription->sink->on_vm(subscription->sink, &vm->info);
    }
}

/* Whole periods of the sink's own rate. */
static uint64_t thin(struct subscription *subscription, const struct sample *sample, uint64_t cpu_time_ns)
{
    uint64_t *credit_ns = &subscription->credit_ns[sample->track.tid % CREDIT_LANES];
    *credit_ns += cpu_time_ns;
    uint64_t periods = *credit_ns / period_of(subscription->sink);
    *credit_ns %= period_of(subscription->sink);
    return periods;
}

/* Its ends are rounded, and not its length, so that many short waits add up. */
static uint64_t microseconds_between(uint64_t start_ns, uint64_t end_ns)
{
    return end_ns > start_ns ? end_ns / NS_PER_US - start_ns / NS_PER_US : 0;
}

/* In the unit of the sink's mode. */
static uint64_t weight_for(struct subscription *subscription, const struct sample *sample, enum measure measure,
                           uint64_t time_ns, uint64_t amount)
{
    enum profile_mode mode = subscription->sink->mode;
    if (measure == MEASURE_WAIT_NS) {
        uint64_t end_ns = time_ns + amount < subscription->until_ns ? time_ns + amount : subscription->until_ns;
        return mode == PROFILE_WALL ? microseconds_between(later_of(time_ns, subscription->since_ns), end_ns) : 0;
    }
    bool is_late = time_ns > subscription->until_ns && !(sample->flags & SAMPLE_LOST);
    if (time_ns < subscription->since_ns || is_late || (measure == MEASURE_BYTES) != (mode == PROFILE_ALLOC))
        return 0;
    if (mode == PROFILE_ALLOC)
        return amount;
    uint64_t periods = thin(subscription, sample, amount);
    return mode == PROFILE_CPU ? periods
                               : microseconds_between(time_ns, time_ns + periods * period_of(subscription->sink));
}

static void deliver_to(struct subscription *subscription, struct sample sample, enum measure measure, uint64_t time_ns,
                       uint64_t amount)
{
    struct sink *sink = subscription->sink;
    sample.weight = sink->on_sample ? weight_for(subscription, &sample, measure, time_ns, amount) : 0;
    sample.time_ns += later_of(time_ns, subscription->since_ns) - time_ns;
    if (sample.weight)
        sink->on_sample(sink, &sample);
}

/* It lasts until the next. */
static struct sample marked_as_running(struct vm *vm, struct sample sample)
{
    ARRAY_RESERVE(&vm->running_frames, sample.frame_count + 1);
    memcpy(vm->running_frames.items, sample.frames, sample.frame_count * sizeof *sample.frames);
    vm->running_frames.items[sample.frame_count++] = process_state_frame(COG_RUNNING);
    sample.frames = vm->running_frames.items;
    return sample;
}

void sinks_deliver(struct vm *vm, struct sample *sample, enum measure measure, uint64_t time_ns, uint64_t amount)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        bool shows_state = subscription->sink->on_process_reading && sample->track.priority;
        deliver_to(subscription, shows_state ? marked_as_running(vm, *sample) : *sample, measure, time_ns, amount);
    }
}

void sinks_deliver_process(struct vm *vm, struct sample *sample, uint64_t time_ns, uint64_t length_ns)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_process_reading)
            deliver_to(subscription, *sample, MEASURE_WAIT_NS, time_ns, length_ns);
    }
}
