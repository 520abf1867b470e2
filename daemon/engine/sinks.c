/* How a sink joins the engine and leaves it. Each takes a few messages, between which the loop goes on. */
#include "daemon/engine/internal.h"

#include "daemon/sample/watchpoint.h"

#include <errno.h>

struct sink_message {
    struct message message;
    struct sink *sink;
    uint64_t deadline_ns;
    uint64_t next_serial; /* of the VM to go on with; 0 until the message is first handled */
};

static void ask(struct engine *engine, struct sink *sink, bool (*handler)(struct engine *, struct message *))
{
    struct sink_message request = {.sink = sink, .deadline_ns = monotonic_ns() + SYNC_LIMIT_NS};
    loop_ask(engine, sink->viewer, &request.message, handler);
}

int engine_prepare(struct engine *engine, enum profile_mode mode, struct error *error)
{
    if (!profile_mode_counts_bytes(mode))
        return mode == PROFILE_WALL ? sampler_load_extra(engine->sampler, SAMPLER_WAITS, error) : 0;
    if (mode == PROFILE_RETAINED && !engine->uses_uprobes)
        return error_set(error, -ENOTSUP,
                         "retained mode follows objects with uprobes, and the daemon runs with --no-uprobes; use "
                         "'st-spyctl heap --retained' instead");
    if (!watchpoints_work(error))
        return -ENOTSUP;
    int status = sampler_load_extra(engine->sampler, SAMPLER_ALLOCATIONS, error);
    return status < 0 || mode == PROFILE_ALLOC ? status : sampler_load_extra(engine->sampler, SAMPLER_FATES, error);
}

/* Every context switch on the host pays for the tracepoint, so it is attached only while a sink needs it. */
static void trace_switches_if_wanted(struct engine *engine)
{
    bool is_wanted = false;
    ARRAY_FOREACH (sink, &engine->sinks)
        is_wanted |= (*sink)->mode == PROFILE_WALL && (*sink)->on_sample;
    int status = sampler_trace_switches(engine->sampler, is_wanted);
    if (status < 0)
        log_warning("cannot attach to the scheduler's tracepoint, so waits are not recorded: %s", strerror(-status));
}

/* Changing the timers of many VMs takes several turns. NULL after the last VM, or when the turn is over. */
static struct vm *next_vm(struct engine *engine, struct sink_message *request, size_t *index)
{
    while (*index < engine->vms.count && engine->vms.items[*index]->serial < request->next_serial)
        ++*index;
    if (*index == engine->vms.count || !loop_has_time(engine))
        return NULL;
    request->next_serial = engine->vms.items[*index]->serial + 1;
    return engine->vms.items[*index];
}

static bool handle_join(struct engine *engine, struct message *message)
{
    struct sink_message *request = (struct sink_message *)message;
    if (!request->next_serial) {
        request->next_serial = 1;
        request->sink->joined_ns = monotonic_ns();
        ARRAY_PUSH(&engine->sinks, request->sink);
        trace_switches_if_wanted(engine);
    }
    size_t index = 0;
    for (struct vm *vm; (vm = next_vm(engine, request, &index));)
        subscriptions_offer(engine, vm, request->sink);
    return index == engine->vms.count;
}

/* Answers once the timers and followers of the sink's VMs are ready. */
static bool handle_await_readers(struct engine *engine, struct message *message)
{
    const struct sink_message *request = (struct sink_message *)message;
    ARRAY_FOREACH (each, &engine->vms) {
        const struct vm *vm = *each;
        bool is_behind = (vm->timers_job_ns && !vm->is_ending) ||
                         (request->sink->on_process_reading && follower_is_behind(vm, FOLLOWER_PROCESSES)) ||
                         (request->sink->mode == PROFILE_RETAINED && follower_is_behind(vm, FOLLOWER_COLLECTIONS));
        if (is_behind && subscription_of(vm, request->sink))
            return loop_gives_up(engine, request->sink->viewer, request->deadline_ns);
    }
    return true;
}

void engine_add_sink(struct engine *engine, struct sink *sink)
{
    ask(engine, sink, handle_join);
    if (sink->mode != PROFILE_CPU)
        sync_with(engine, sink->viewer, sink, SYNC_LIMIT_NS);
    ask(engine, sink, handle_await_readers);
    counters_read_for(engine, sink);
}

/* The sink still gets the samples taken until now, but no later ones, and no new VMs. */
static bool handle_close(struct engine *engine, struct message *message)
{
    const struct sink *sink = ((struct sink_message *)message)->sink;
    for (size_t i = engine->sinks.count; i-- > 0;) {
        if (engine->sinks.items[i] == sink)
            ARRAY_REMOVE(&engine->sinks, i);
    }
    ARRAY_FOREACH (vm, &engine->vms) {
        struct subscription *subscription = subscription_of(*vm, sink);
        if (subscription)
            subscription->until_ns = monotonic_ns();
        if (subscription && sink->on_process_reading)
            followers_flush(*vm);
    }
    return true;
}

static bool handle_leave(struct engine *engine, struct message *message)
{
    struct sink_message *request = (struct sink_message *)message;
    size_t index = 0;
    for (struct vm *vm; (vm = next_vm(engine, request, &index));)
        subscriptions_withdraw(engine, vm, request->sink);
    trace_switches_if_wanted(engine);
    return index == engine->vms.count;
}

void engine_remove_sink(struct engine *engine, struct sink *sink)
{
    counters_read_for(engine, sink);
    ask(engine, sink, handle_close);
    if (sink->on_process_reading)
        ask(engine, sink, handle_await_readers);
    sync_with(engine, sink->viewer, sink, SYNC_LIMIT_NS);
    ask(engine, sink, handle_leave);
}
