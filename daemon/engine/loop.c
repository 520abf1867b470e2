/* The engine's thread. It wakes a few times a second, more often just after a new program has started, and at once
 * when a buffer fills, a parser answers or a VM exits. */
#include "daemon/engine/internal.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    SHORTEST_SLEEP_MS = 1,
    HELD_UP_SLEEP_MS = 10,
    BUSY_SLEEP_MS = 500,
    IDLE_SLEEP_MS = 1000,
};

#define SWEEP_INTERVAL_NS NS_PER_S
#define MAINTENANCE_INTERVAL_NS (5 * NS_PER_S)

void loop_wake(struct engine *engine)
{
    eventfd_write(engine->wakeup, 1);
}

void loop_on_doorbell(void *context, enum doorbell reason)
{
    struct engine *engine = context;
    engine->doorbell_ns = monotonic_ns();
    engine->cpus_changed |= reason == DOORBELL_CPU;
}

/* Only a VM's pidfd carries a pointer. The other descriptors are looked at in every step. */
static void stop_exited_vms(struct engine *engine)
{
    struct epoll_event events[64];
    int count;
    do {
        count = epoll_wait(engine->epoll, events, COUNT_OF(events), 0);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr)
                vm_stop(engine, events[i].data.ptr);
        }
    } while (count == COUNT_OF(events));
}

static void tend_vm(struct engine *engine, struct vm *vm, uint64_t now_ns)
{
    pipeline_resume(engine, vm);
    if (vm->waits && vm->backlog.size == 0)
        waits_charge(engine, vm, now_ns);
    if (vm->is_ending) {
        if (vm->backlog.size == 0 && !vm->has_watcher && !vm->process_threads)
            vm_finish(engine, vm);
        return;
    }
    /* Ever less often, since a VM without Smalltalk frames never shows that its image is loaded. */
    bool is_due =
        (vm->slot->has_started && !vm->image.is_loaded) || now_ns - vm->image_read_ns > (now_ns - vm->found_ns) / 4;
    if (!vm->image.is_settled && is_due)
        jobs_submit_first(engine->jobs, discovery_read_image_job, vm->info.pid);
}

static void start_due_work(struct engine *engine, uint64_t now_ns)
{
    if (engine->cpus_changed) {
        engine->cpus_changed = false;
        code_feed_reopen(engine->feed);
        engine->needs_sweep = true;
    }
    if (engine->needs_sweep && now_ns > engine->swept_ns + SWEEP_INTERVAL_NS)
        discovery_sweep(engine);
    if (engine->holds_files && now_ns > engine->maintained_ns + MAINTENANCE_INTERVAL_NS) {
        engine->maintained_ns = now_ns;
        jobs_submit(engine->jobs, discovery_maintain_job, 0);
    }
}

void loop_step(struct engine *engine)
{
    uint64_t now_ns = monotonic_ns();
    engine->unix_offset_ns = unix_ns() - now_ns;
    kernel_names_expire(engine->kernel_names, now_ns);

    /* In this order, so that a VM's last records are drained before it is finished. */
    stop_exited_vms(engine);
    discovery_read_feed(engine);
    function_finder_poll(engine->finder);
    sampler_drain(engine->sampler);
    for (size_t i = engine->vms.count; i-- > 0;)
        tend_vm(engine, engine->vms.items[i], now_ns);
    start_due_work(engine, now_ns);
    counters_schedule(engine, now_ns);
}

static int sleep_ms(struct engine *engine)
{
    uint64_t longest = jobs_check(engine->jobs) ? HELD_UP_SLEEP_MS : engine->vms.count ? BUSY_SLEEP_MS : IDLE_SLEEP_MS;
    uint64_t now_ns = monotonic_ns(), due_ns = engine->counters.due_ns;
    if (due_ns && due_ns < now_ns + longest * NS_PER_MS)
        longest = SHORTEST_SLEEP_MS + (due_ns > now_ns ? due_ns - now_ns : 0) / NS_PER_MS;
    /* A program that has just started goes on to map its libraries, and one of those may be a VM. */
    uint64_t since_doorbell = SHORTEST_SLEEP_MS + (now_ns - engine->doorbell_ns) / NS_PER_MS;
    return (int)(since_doorbell < longest ? since_doorbell : longest);
}

void *loop_run(void *context)
{
    struct engine *engine = context;
    pthread_setname_np(pthread_self(), "st-spy-engine");
    pthread_mutex_lock(&engine->lock);
    while (!engine->is_stopping) {
        loop_step(engine);
        int timeout_ms = sleep_ms(engine);
        pthread_mutex_unlock(&engine->lock);

        struct pollfd fds[] = {{engine->wakeup, POLLIN, 0}, {engine->epoll, POLLIN, 0}};
        eventfd_t count;
        if (poll(fds, COUNT_OF(fds), timeout_ms) > 0 && fds[0].revents)
            eventfd_read(engine->wakeup, &count);
        pthread_mutex_lock(&engine->lock);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}
