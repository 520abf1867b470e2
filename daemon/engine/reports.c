/* What inspectors have read from a VM, and bring to the loop. The VM's payer pays for the loop's time. */
#include "daemon/engine/internal.h"

#include <errno.h>

#define PARSER_PATIENCE_NS (2 * NS_PER_S)

struct report {
    struct message message;
    const struct vm_handle *handle;
};

static void send_report(struct engine *engine, const struct vm_view *view, struct report *report,
                        bool (*handler)(struct engine *, struct message *))
{
    report->handle = view->handle;
    loop_ask(engine, view->info.payer, &report->message, handler);
}

struct thread_report {
    struct report report;
    uint32_t tid;
};

static bool handle_thread(struct engine *engine, struct message *message)
{
    const struct thread_report *own = (struct thread_report *)message;
    struct vm *vm = vm_of_handle(engine, own->report.handle);
    if (vm)
        __atomic_store_n(&vm->slot->smalltalk_tid, own->tid, __ATOMIC_RELAXED);
    return true;
}

void engine_note_smalltalk_thread(struct engine *engine, const struct vm_view *view, uint32_t tid)
{
    struct thread_report own = {.tid = tid};
    send_report(engine, view, &own.report, handle_thread);
}

struct snapshot_report {
    struct report report;
    const struct thread_snapshot *snapshot;
    sample_callback *callback; /* NULL for a wait */
    void *context;
    uint64_t deadline_ns;
    int status;
};

static bool handle_snapshot(struct engine *engine, struct message *message)
{
    struct snapshot_report *own = (struct snapshot_report *)message;
    const struct ring_record *record = &own->snapshot->record;
    struct vm *vm = vm_of_handle(engine, own->report.handle);
    if (!vm) {
        own->status = -ESRCH;
        return true;
    }
    bool is_unwound = !record->native || (unwind(&engine->native, record, vm->space, engine->finder) && !vm->stale_ns);
    if (!is_unwound && monotonic_ns() < own->deadline_ns)
        return false;

    ownership_check(engine, vm);
    struct sample sample = pipeline_stitch(engine, vm, record, own->snapshot->smalltalk);
    if (own->callback)
        own->callback(own->context, &sample);
    else
        waits_note_found(vm, &sample, record->header->time_ns, own->snapshot->is_runnable);
    return true;
}

int engine_name_snapshot(struct engine *engine, const struct vm_view *view, const struct thread_snapshot *snapshot,
                         sample_callback *callback, void *context)
{
    struct snapshot_report own = {.snapshot = snapshot,
                                  .callback = callback,
                                  .context = context,
                                  .deadline_ns = monotonic_ns() + PARSER_PATIENCE_NS};
    send_report(engine, view, &own.report, handle_snapshot);
    return own.status;
}

int engine_note_wait(struct engine *engine, const struct vm_view *view, const struct thread_snapshot *snapshot)
{
    return engine_name_snapshot(engine, view, snapshot, NULL, NULL);
}

struct processes_report {
    struct report report;
    struct process_delivery *delivery;
    size_t delivered;
};

/* The host's budget for reading Processes is split among the users first, and then among each one's VMs. */
static uint32_t count_sharers(const struct engine *engine, const struct engine_user *payer)
{
    struct map vms_by_payer = {0};
    ARRAY_FOREACH (vm, &engine->vms) {
        uintptr_t key = (uintptr_t)(*vm)->payer;
        if ((*vm)->followers[FOLLOWER_PROCESSES].thread)
            map_put(&vms_by_payer, key, map_get(&vms_by_payer, key) + 1);
    }
    uint32_t sharers = vms_by_payer.count * map_get(&vms_by_payer, (uintptr_t)payer);
    map_free(&vms_by_payer);
    return sharers;
}

static void deliver_one(const struct engine *engine, struct vm *vm, const struct process_delivery *delivery,
                        size_t index)
{
    struct sample sample = delivery->sample_at(delivery->context, index);
    sample.vm = &vm->info;
    sample.sources = vm->sources;
    sample.time_ns = delivery->start_ns + engine->steady_offset_ns;
    sample.cpu = PROFILE_NO_CPU;
    sample.track.vm_id = vm->info.id;
    sample.track.image = vm->info.image;
    sample.track.pid = vm->info.pid;
    sample.track.tid = vm->slot->smalltalk_tid ?: vm->info.pid;
    sample.track.thread_name = delivery->thread_name;
    uint64_t end_ns = vm->last_seen_ns && vm->last_seen_ns < delivery->end_ns ? vm->last_seen_ns : delivery->end_ns;
    deliver_process(vm, &sample, delivery->start_ns, later_of(end_ns, delivery->start_ns) - delivery->start_ns);
}

/* A VM that has just ended still gets its last period, since it stays until its follower has ended. */
static struct vm *followed_vm(const struct engine *engine, const struct vm_handle *handle)
{
    ARRAY_FOREACH (vm, &engine->vms) {
        if ((*vm)->handle == handle)
            return *vm;
    }
    return NULL;
}

static bool handle_processes(struct engine *engine, struct message *message)
{
    struct processes_report *own = (struct processes_report *)message;
    struct process_delivery *delivery = own->delivery;
    uint64_t start_ns = monotonic_ns();
    struct vm *vm = followed_vm(engine, own->report.handle);
    if (!vm)
        return true;
    ownership_check(engine, vm);
    while (own->delivered < delivery->count && loop_has_time(engine))
        deliver_one(engine, vm, delivery, own->delivered++);
    delivery->loop_ns += monotonic_ns() - start_ns;
    if (own->delivered < delivery->count)
        return false;

    delivery->details = 0;
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        struct sink *sink = subscription->sink;
        if (!sink->on_process_reading || !subscription_is_active(subscription, vm))
            continue;
        delivery->details |= sink->details;
        if (delivery->reading)
            sink->on_process_reading(sink, delivery->reading);
    }
    delivery->sharers = count_sharers(engine, vm->payer);
    return true;
}

void engine_deliver_processes(struct engine *engine, const struct vm_view *view, struct process_delivery *delivery)
{
    struct processes_report own = {.delivery = delivery};
    send_report(engine, view, &own.report, handle_processes);
}
