/* When each VM's counters are read, and who gets them. The loop marks the VMs that are due, and one job reads them all.
 * If a VM stalls that job, the loop's next step gives the rest to another. */
#include "daemon/engine/internal.h"

#include <fcntl.h>

enum {
    /* So that one user's stalled VMs cannot hold every thread of the jobs. */
    MAX_READERS_OF_ONE_USER = 4,
    WAIT_PAUSE_US = 200,
};

/* With many VMs the readings are spaced out, so that their cost stops growing. */
#define USUAL_INTERVAL_NS NS_PER_S
#define USUAL_SPACING_NS (50 * NS_PER_MS)
#define QUICK_SPACING_NS (2 * NS_PER_MS)
#define WAIT_LIMIT_NS (100 * NS_PER_MS)

static uint64_t interval_of_sink(const struct sink *sink)
{
    return sink->counters_interval_ns ?: USUAL_INTERVAL_NS;
}

/* UINT64_MAX if no sink wants its counters. */
static uint64_t interval_of(const struct vm *vm)
{
    uint64_t interval_ns = UINT64_MAX;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink->on_counters && interval_of_sink(subscription->sink) < interval_ns)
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

static void read_resident(const struct task *process, struct counter_reading *reading)
{
    uint64_t bytes = reading->values[COUNTER_RESIDENT] = task_resident_bytes(process);
    reading->known = (reading->known & ~(1u << COUNTER_RESIDENT)) | (bytes > 0) << COUNTER_RESIDENT;
}

static void deliver(struct vm *vm, const struct cog_last_collection *last, uint64_t read_ns)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        struct sink *sink = subscription->sink;
        if (!sink->on_counters || read_ns < subscription->since_ns || read_ns > subscription->until_ns ||
            !starts_interval(subscription->counted_ns, read_ns, interval_of_sink(sink)))
            continue;
        subscription->counted_ns = read_ns;
        sink->on_counters(sink, &vm->info, last);
    }
}

/* The lock is let go meanwhile, so `vm` may be gone afterwards. */
static void read_vm(struct engine *engine, struct vm *vm)
{
    struct task *process = task_hold(vm->process);
    struct binary *binary = binary_hold(vm->binary);
    struct cog_vm reader = {&binary->vm_facts->build, vm->bias, &process->memory};
    struct counter_reading reading = vm->info.counters;
    struct cog_last_collection last = {0};
    bool is_cog = vm->info.status == VM_SAMPLED;
    uint32_t uid = vm->info.uid;
    vm->counters.is_due = false;
    vm->counters.is_being_read = true;
    map_put(&engine->counters.readers, uid, map_get(&engine->counters.readers, uid) + 1);
    pthread_mutex_unlock(&engine->lock);

    uint64_t read_ns = monotonic_ns();
    read_resident(process, &reading);
    bool is_read = is_cog ? cog_counters_read(&reader, &reading, &last) : reading.known;
    reading.time_ns = unix_ns();

    pthread_mutex_lock(&engine->lock);
    map_put(&engine->counters.readers, uid, map_get(&engine->counters.readers, uid) - 1);
    vm = map_get_pointer(&engine->vm_by_pid, process->pid);
    if (vm && vm->process == process) {
        vm->counters.is_being_read = false;
        if (is_read) {
            vm->info.counters = reading;
            deliver(vm, &last, read_ns);
        }
    }
    pthread_mutex_unlock(&engine->lock);
    task_release(process);
    binary_release(binary);
    pthread_mutex_lock(&engine->lock);
}

static bool waits_for_reader(struct engine *engine, const struct vm *vm)
{
    return vm->counters.is_due && !vm->counters.is_being_read && !vm->is_ending &&
           map_get(&engine->counters.readers, vm->info.uid) < MAX_READERS_OF_ONE_USER;
}

static void read_job(void *context, uint32_t serial __attribute__((unused)))
{
    struct engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    engine->counters.job_waits_since_ns = 0;
    /* A VM that is passed over because the list has shifted stays due. */
    for (size_t i = 0; i < engine->vms.count; i++) {
        if (waits_for_reader(engine, engine->vms.items[i]))
            read_vm(engine, engine->vms.items[i]);
    }
    pthread_mutex_unlock(&engine->lock);
}

static void submit_job(struct engine *engine, uint64_t now_ns)
{
    if (engine->counters.job_waits_since_ns && now_ns < engine->counters.job_waits_since_ns + NS_PER_S)
        return;
    engine->counters.job_waits_since_ns = now_ns;
    /* Under a new argument each time, since an equal job would wait for a stalled one. */
    jobs_submit(engine->jobs, read_job, ++engine->counters.job_serial);
}

void counters_schedule(struct engine *engine, uint64_t now_ns)
{
    uint64_t usual_floor_ns = engine->vms.count * USUAL_SPACING_NS;
    uint64_t quick_floor_ns = engine->counters.often_read_vms * QUICK_SPACING_NS;
    bool needs_job = false;
    engine->counters.often_read_vms = 0;
    engine->counters.due_ns = 0;
    ARRAY_FOREACH (slot, &engine->vms) {
        struct vm *vm = *slot;
        if (!is_readable(vm))
            continue;
        uint64_t interval_ns = interval_of(vm);
        bool is_quick = interval_ns < USUAL_INTERVAL_NS;
        uint64_t floor_ns = is_quick ? quick_floor_ns : usual_floor_ns;
        interval_ns = interval_ns > floor_ns ? interval_ns : floor_ns;
        /* The usual readings can wait until the loop wakes anyway. */
        if (is_quick) {
            engine->counters.often_read_vms++;
            uint64_t next_ns = (now_ns / interval_ns + 1) * interval_ns;
            if (!engine->counters.due_ns || next_ns < engine->counters.due_ns)
                engine->counters.due_ns = next_ns;
        }
        if (interval_ns != UINT64_MAX && starts_interval(vm->counters.marked_ns, now_ns, interval_ns)) {
            vm->counters.marked_ns = now_ns;
            vm->counters.is_due = true;
        }
        needs_job |= waits_for_reader(engine, vm);
    }
    if (needs_job)
        submit_job(engine, now_ns);
}

static struct subscription *subscription_of(struct vm *vm, const struct sink *sink)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink == sink)
            return subscription;
    }
    return NULL;
}

/* The VMs of a sink, or without one those of a user. */
static bool is_meant(struct vm *vm, const struct sink *sink, uint32_t uid)
{
    return is_readable(vm) && (sink ? subscription_of(vm, sink) != NULL : uid == ALL_USERS || uid == vm->info.uid);
}

static void read_and_wait(struct engine *engine, const struct sink *sink, uint32_t uid)
{
    ARRAY_FOREACH (vm, &engine->vms)
        (*vm)->counters.is_due |= is_meant(*vm, sink, uid);
    uint64_t start_ns = monotonic_ns();
    for (uint64_t now_ns = start_ns; now_ns < start_ns + WAIT_LIMIT_NS; now_ns = monotonic_ns()) {
        bool is_owed = false, needs_job = false;
        ARRAY_FOREACH (vm, &engine->vms) {
            is_owed |= ((*vm)->counters.is_due || (*vm)->counters.is_being_read) && is_meant(*vm, sink, uid);
            needs_job |= waits_for_reader(engine, *vm);
        }
        if (!is_owed)
            return;
        if (needs_job)
            submit_job(engine, now_ns);
        pthread_mutex_unlock(&engine->lock);
        jobs_check(engine->jobs);
        usleep(WAIT_PAUSE_US);
        pthread_mutex_lock(&engine->lock);
    }
}

void counters_read_for(struct engine *engine, const struct sink *sink)
{
    if (!sink->on_counters)
        return;
    ARRAY_FOREACH (vm, &engine->vms) {
        struct subscription *subscription = subscription_of(*vm, sink);
        if (subscription)
            subscription->counted_ns = 0;
    }
    /* It may sleep for longer than this sink's interval. */
    loop_wake(engine);
    read_and_wait(engine, sink, 0);
}

void engine_read_counters(struct engine *engine, uint32_t uid)
{
    pthread_mutex_lock(&engine->lock);
    read_and_wait(engine, NULL, uid);
    pthread_mutex_unlock(&engine->lock);
}
