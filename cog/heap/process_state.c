#include "cog/heap/process_state.h"

#include "cog/dialects.h"

enum {
    CLOSURE_START = 1, /* an embedded block's first pc, or a full block's code */
    MAX_PRIORITIES = OVERFLOW_SLOTS - 1,
};

const char *cog_process_state_name(enum cog_process_state state)
{
    static const char *const names[COG_STATE_COUNT] = {"running", "runnable", "waiting", "suspended"};
    return names[state];
}

/* Any of them, because an image may change the priority of a Process that is on one. */
static bool is_ready_list(const struct cog_vm *vm, struct spur_object scheduler, u64 list)
{
    struct spur_object lists = spur_slot(vm, scheduler, SCHEDULER_READY_LISTS);
    u64 slots[MAX_PRIORITIES];
    u64 count = header_slots(lists.header) < MAX_PRIORITIES ? header_slots(lists.header) : MAX_PRIORITIES;
    if (!vm->memory->read(vm->memory, slots, count * WORD, slot_address(lists.oop, 0)))
        return false;
    for (u64 i = 0; i < count; i++) {
        if (slots[i] == list)
            return true;
    }
    return false;
}

enum cog_process_state cog_process_state(const struct cog_vm *vm, struct spur_object process)
{
    struct spur_object scheduler = cog_scheduler(vm);
    if (spur_slot(vm, scheduler, SCHEDULER_ACTIVE_PROCESS).oop == process.oop)
        return COG_RUNNING;
    u64 list = spur_slot(vm, process, PROCESS_LIST).oop;
    if (!list || list == cog_vm_global(vm, COG_NIL))
        return COG_SUSPENDED;
    return is_ready_list(vm, scheduler, list) ? COG_RUNNABLE : COG_WAITING;
}

static u64 first_pc(const struct cog_vm *vm, const struct spur_context *context)
{
    u64 start = spur_slot_word(vm, spur_object_at(vm, context->closure), CLOSURE_START);
    if (is_small_integer(start))
        return start >> 3;
    u64 header = cog_vm_word(vm, slot_address(spur_object_at(vm, context->method).oop, 0));
    if (!is_small_integer(header))
        header = cog_vm_word(vm, header + vm->build->version->layout.method.header);
    return (method_literal_count(header) + 1) * WORD + 1 + (method_has_primitive(header) ? 3 : 0);
}

static bool has_started(const struct cog_vm *vm, struct spur_object process)
{
    struct spur_context context;
    if (!vm->memory->read(vm->memory, &context, sizeof context, spur_slot(vm, process, PROCESS_SUSPENDED_CONTEXT).oop))
        return false;
    /* A pc in machine code is negative, and so counts as large here. */
    return is_small_integer(context.sender) || context.pc >> 3 > first_pc(vm, &context);
}

bool cog_process_is_terminated(const struct cog_vm *vm, struct spur_object process, const struct cog_frames *stack)
{
    if (stack->count == 0)
        return stack->stack.end == COG_END_COMPLETE || stack->stack.end == COG_END_RETURNED;
    if (stack->frames[0].name && cog_method_ends_process(stack->frames[0].name))
        return true;
    /* A Process's first context ends by suspending it. */
    return stack->count == 1 && stack->stack.end == COG_END_COMPLETE && has_started(vm, process);
}
