/* Hands one finished sample to each sink that wants its VM, with the weight that it has for that sink. */
#include "daemon/engine/internal.h"

/* Returns how many whole periods of the sink's own rate this CPU time completes. */
static uint64_t thin(struct subscription *subscription, const struct sample *sample, uint64_t cpu_time_ns)
{
    uint64_t *credit_ns = &subscription->credit_ns[sample->track.tid % CREDIT_BUCKETS];
    *credit_ns += cpu_time_ns;
    uint64_t periods = *credit_ns / sink_period_ns(subscription->sink);
    *credit_ns %= sink_period_ns(subscription->sink);
    return periods;
}

/* The two ends are rounded, and not the length, so that many short waits add up. */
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
    if (time_ns < subscription->since_ns || is_late || (measure == MEASURE_BYTES) != profile_mode_counts_bytes(mode))
        return 0;
    if (measure == MEASURE_BYTES)
        return amount;
    uint64_t periods = thin(subscription, sample, amount);
    return mode == PROFILE_CPU ? periods
                               : microseconds_between(time_ns, time_ns + periods * sink_period_ns(subscription->sink));
}

static void deliver_to(struct subscription *subscription, struct sample sample, enum measure measure, uint64_t time_ns,
                       uint64_t amount)
{
    struct sink *sink = subscription->sink;
    sample.weight = sink->on_sample ? weight_for(subscription, &sample, measure, time_ns, amount) : 0;
    if (measure == MEASURE_BYTES && !(sink->details & DETAIL_CLASS) &&
        sample.frames[sample.frame_count - 1].serial % SERIAL_SOURCES == SERIAL_NEW_OBJECT)
        sample.frame_count--;
    sample.time_ns += later_of(time_ns, subscription->since_ns) - time_ns;
    if (sample.weight)
        sink->on_sample(sink, &sample);
}

/* The result lasts until the next call. */
static struct sample marked_as_running(struct engine *engine, struct sample sample)
{
    ARRAY_RESERVE(&engine->running_frames, sample.frame_count + 1);
    memcpy(engine->running_frames.items, sample.frames, sample.frame_count * sizeof *sample.frames);
    engine->running_frames.items[sample.frame_count++] = process_state_frame(COG_RUNNING);
    sample.frames = engine->running_frames.items;
    return sample;
}

/* NULL for a single sink, which is quicker if it looks the frames up by itself. */
static const uint64_t *serials_for(struct vm *vm, const struct sample *sample)
{
    size_t takers = 0;
    enum frame_detail details = 0;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        takers += subscription->sink->takes_stack_serials;
        details |= subscription->sink->takes_stack_serials ? subscription->sink->details : 0;
    }
    return takers > 1 ? stack_serials_find(&vm->payer->stack_serials, sample->frames, sample->frame_count, details)
                      : NULL;
}

void deliver_sample(struct engine *engine, struct vm *vm, const struct sample *sample, enum measure measure,
                    uint64_t time_ns, uint64_t amount)
{
    bool has_state = (vm->followers[FOLLOWER_PROCESSES].is_wanted || vm->is_ending) && sample->track.priority;
    struct sample plain = *sample, with_state = has_state ? marked_as_running(engine, plain) : plain;
    plain.stack_serials = with_state.stack_serials = serials_for(vm, &with_state);
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription_is_active(subscription, vm))
            deliver_to(subscription, subscription->sink->on_process_reading ? with_state : plain, measure, time_ns,
                       amount);
    }
}

void deliver_spread(struct vm *vm, const struct sample *sample, uint64_t since_ns, uint64_t cpu_ns)
{
    uint64_t now_ns = monotonic_ns();
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        double part =
            (double)(now_ns - later_of(since_ns, subscription->sink->joined_ns)) / (double)(now_ns - since_ns);
        if (subscription_is_active(subscription, vm))
            deliver_to(subscription, *sample, MEASURE_CPU_NS, now_ns, (uint64_t)((double)cpu_ns * part));
    }
}

void deliver_process(struct vm *vm, const struct sample *sample, uint64_t time_ns, uint64_t length_ns)
{
    struct sample numbered = *sample;
    numbered.stack_serials = serials_for(vm, sample);
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_process_reading && subscription_is_active(subscription, vm))
            deliver_to(subscription, numbered, MEASURE_WAIT_NS, time_ns, length_ns);
    }
}
