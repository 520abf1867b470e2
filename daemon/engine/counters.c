/* When each VM's counters are read, and who gets them. */
#include "daemon/engine/internal.h"

#include "daemon/host/clock.h"

/* With many VMs the readings are spaced out, so that their cost stops growing. */
#define USUAL_INTERVAL_NS NS_PER_S
#define USUAL_SPACING_NS (50 * NS_PER_MS)
#define QUICK_SPACING_NS (2 * NS_PER_MS)
#define WAIT_LIMIT_NS (100 * NS_PER_MS)

struct counters_errand {
    struct errand errand;
    bool is_cog, is_read;
    struct counter_reading reading;
    struct cog_last_collection last;
    uint64_t read_ns;
};

static uint64_t interval_of_sink(const struct sink *sink)
{
    return sink->counters_interval_ns ?: USUAL_INTERVAL_NS;
}

/* UINT64_MAX if no sink wants its counters. */
static uint64_t interval_of(const struct vm *vm)
{
    uint64_t interval_ns = UINT64_MAX;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_counters && subscription_is_active(subscription, vm) &&
            interval_of_sink(subscription->sink) < interval_ns)
            interval_ns = interval_of_sink(subscription->sink);
    }
    return interval_ns;
}

/* Multiples of the interval, so that VMs and sinks come due together. */
static bool starts_interval(uint64_t before_ns, uint64_t now_ns, uint64_t interval_ns)
{
    return !before_ns || before_ns / interval_ns != now_ns / interval_ns;
}

static bool is_readable(const struct vm *vm)
{
    return !vm->is_ending && (vm->image.is_loaded || vm->info.status != VM_SAMPLED);
}

static void deliver(struct vm *vm, const struct cog_last_collection *last, uint64_t read_ns)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        struct sink *sink = subscription->sink;
        if (!sink->on_counters || !subscription_is_active(subscription, vm) || read_ns < subscription->since_ns ||
            read_ns > subscription->until_ns ||
            !starts_interval(subscription->counted_ns, read_ns, interval_of_sink(sink)))
            continue;
        subscription->counted_ns = read_ns;
        sink->on_counters(sink, &vm->info, last);
    }
}

static void read_counters(struct errand *errand)
{
    struct counters_errand *own = (struct counters_errand *)errand;
    struct counter_reading *reading = &own->reading;
    own->read_ns = monotonic_ns();
    uint64_t resident = reading->values[COUNTER_RESIDENT] = task_resident_bytes(errand->vm->task);
    reading->known = (reading->known & ~(1u << COUNTER_RESIDENT)) | (resident > 0) << COUNTER_RESIDENT;
    own->is_read = own->is_cog ? cog_counters_read(&errand->vm->cog, reading, &own->last) : reading->known;
    reading->time_ns = steady_ns();
}

static void take_counters(struct engine *engine, struct errand *errand, struct vm *vm)
{
    const struct counters_errand *own = (struct counters_errand *)errand;
    if (!vm)
        return;
    vm->counters.is_being_read = false;
    if (!own->is_read)
        return;
    if (own->read_ns > vm->ownership.checked_ns)
        ownership_check(engine, vm);
    vm->info.counters = own->reading;
    deliver(vm, &own->last, own->read_ns);
}

/* A reading has its own time, so it can wait for the loop's next step unless a message may be waiting for it. */
static void submit(struct engine *engine, struct vm *vm)
{
    struct counters_errand errand = {
        .errand = {.work = read_counters, .finish = take_counters, .wakes_loop = !TAILQ_EMPTY(&engine->inbox)},
        .is_cog = vm->info.status == VM_SAMPLED,
        .reading = vm->info.counters,
    };
    vm->counters.is_due = false;
    vm->counters.is_being_read = true;
    errand_submit_for(engine, xmemdup(&errand, sizeof errand), vm);
}

void counters_schedule(struct engine *engine, uint64_t now_ns)
{
    uint64_t usual_floor_ns = engine->vms.count * USUAL_SPACING_NS;
    uint64_t quick_floor_ns = engine->often_read_vms * QUICK_SPACING_NS;
    engine->often_read_vms = 0;
    engine->counters_due_ns = 0;
    ARRAY_FOREACH (slot, &engine->vms) {
        struct vm *vm = *slot;
        if (!is_readable(vm))
            continue;
        uint64_t interval_ns = interval_of(vm);
        bool is_quick = interval_ns < USUAL_INTERVAL_NS;
        uint64_t floor_ns = is_quick ? quick_floor_ns : usual_floor_ns;
        interval_ns = interval_ns > floor_ns ? interval_ns : floor_ns;
        engine->often_read_vms += is_quick;
        uint64_t next_ns = (now_ns / interval_ns + 1) * interval_ns;
        if (!engine->counters_due_ns || next_ns < engine->counters_due_ns)
            engine->counters_due_ns = next_ns;
        if (interval_ns != UINT64_MAX && starts_interval(vm->counters.marked_ns, now_ns, interval_ns)) {
            vm->counters.marked_ns = now_ns;
            vm->counters.is_due = true;
        }
        if (vm->counters.is_due && !vm->counters.is_being_read)
            submit(engine, vm);
    }
}

struct counters_request {
    struct message message;
    uint32_t viewer;
    const struct sink *sink; /* or NULL for all of the viewer's VMs */
    uint64_t deadline_ns;    /* 0 until the message is first handled */
};

static bool handle_request(struct engine *engine, struct message *message)
{
    struct counters_request *request = (struct counters_request *)message;
    bool is_new = !request->deadline_ns, is_owed = false;
    request->deadline_ns = request->deadline_ns ?: monotonic_ns() + WAIT_LIMIT_NS;
    ARRAY_FOREACH (each, &engine->vms) {
        struct vm *vm = *each;
        struct subscription *subscription = request->sink ? subscription_of(vm, request->sink) : NULL;
        if (!is_readable(vm) || !viewer_sees(request->viewer, vm->info.uid) || (request->sink && !subscription))
            continue;
        if (is_new && subscription)
            subscription->counted_ns = 0;
        vm->counters.is_due |= is_new;
        is_owed |= vm->counters.is_due || vm->counters.is_being_read;
    }
    return !is_owed || loop_gives_up(engine, request->viewer, request->deadline_ns);
}

void counters_read_for(struct engine *engine, const struct sink *sink)
{
    struct counters_request request = {.viewer = sink->viewer, .sink = sink};
    if (sink->on_counters)
        loop_ask(engine, sink->viewer, &request.message, handle_request);
}

void engine_read_counters(struct engine *engine, uint32_t viewer)
{
    struct counters_request request = {.viewer = viewer};
    loop_ask(engine, viewer, &request.message, handle_request);
}
