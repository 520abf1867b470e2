/* Lets the records that only history wants gather for a few steps. At a low rate most of their cost is in cache misses,
 * and a batch has those once. They wait in their VM's backlog, so whatever asks for them waits as it would for that. */
#include "daemon/engine/internal.h"

enum {
    /* Of all VMs together. A larger batch gains little, and might not fit its user's turn. */
    MAX_BATCH_BYTES = 512 << 10
};

static bool is_asked(const struct engine *engine)
{
    const struct message *message;
    TAILQ_FOREACH(message, &engine->inbox, link)
    {
        if (message->answered)
            return true;
    }
    return false;
}

static bool has_patient_sinks(const struct vm *vm)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (!subscription->sink->is_patient)
            return false;
    }
    return true;
}

void batching_begin_step(struct engine *engine, uint64_t now_ns)
{
    bool is_due = now_ns / SINK_PATIENCE_NS != engine->stepped_ns / SINK_PATIENCE_NS || is_asked(engine);
    engine->batch_room = is_due ? 0 : engine->is_gathering ? engine->batch_room : MAX_BATCH_BYTES;
    engine->is_gathering = !is_due;
    ARRAY_FOREACH (each, &engine->vms) {
        struct vm *vm = *each;
        /* A user who is behind loses their old records. */
        vm->is_gathering = !is_due && (batching_holds(engine, vm) || backlog_is_empty(&vm->backlog)) &&
                           !vm->payer->behind_since_ns && has_patient_sinks(vm);
        if (vm->is_gathering)
            vm->backlog.moved_ns = now_ns;
    }
}

/* What needs the VM's image or its mappings must not wait, since those may change again. */
bool batching_holds(const struct engine *engine, const struct vm *vm)
{
    return engine->batch_room && vm->is_gathering && vm->image.is_loaded && !vm->stale_ns && !vm->is_ending;
}

bool batching_takes(struct engine *engine, const struct vm *vm, size_t size)
{
    if (batching_holds(engine, vm))
        engine->batch_room -= size < engine->batch_room ? size : engine->batch_room;
    return batching_holds(engine, vm);
}
