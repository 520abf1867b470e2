#include "daemon/symbolize/unwind.h"

#include <errno.h>

struct cursor {
    const struct ring_record *record;
    struct registers registers;
    u32 lost_registers;
    bool was_interrupted; /* the pc is that of an instruction to come, and not a return address */
};

static bool read_stack(const struct ring_record *record, u64 address, void *to, size_t size)
{
    const struct native_header *native = record->native;
    u64 inner = address - native->registers.value[REG_SP], outer = address - native->outer_start;
    if (inner < native->inner_size && size <= native->inner_size - inner)
        memcpy(to, record->inner_stack + inner, size);
    else if (outer < native->outer_size && size <= native->outer_size - outer)
        memcpy(to, record->outer_stack + outer, size);
    else
        return false;
    return true;
}

static enum unwind_end leave_signal(struct cursor *cursor)
{
    struct signal_frame frame;
    if (!read_stack(cursor->record, cursor->registers.value[REG_SP], &frame, sizeof frame) || !is_signal_frame(&frame))
        return UNWIND_FAILED;
    COPY_REGISTERS(&cursor->registers, &frame);
    cursor->lost_registers = 0;
    cursor->was_interrupted = true;
    return UNWIND_WHOLE;
}

static bool find_cfa(const struct cursor *cursor, const struct unwind_rule *rule, u64 *cfa)
{
    if (rule->kind != RULE_CALL && rule->kind != RULE_CALL_CFA_IN_MEMORY && rule->kind != RULE_PLT)
        return false;
    if (rule->cfa_register >= REGISTER_COUNT || cursor->lost_registers >> rule->cfa_register & 1)
        return false;
    *cfa = cursor->registers.value[rule->cfa_register] + rule->cfa_offset;
    if (rule->kind == RULE_PLT && cursor->registers.value[REG_PC] % 16 >= 11)
        *cfa += sizeof(u64);
    if (rule->kind == RULE_CALL_CFA_IN_MEMORY && !read_stack(cursor->record, *cfa, cfa, sizeof *cfa))
        return false;
    return *cfa > cursor->registers.value[REG_SP];
}

static enum unwind_end leave_call(struct cursor *cursor, const struct unwind_rule *rule, u64 cfa)
{
    u64 *value = cursor->registers.value, sp = value[REG_SP], fp = value[REG_FP];
    cursor->lost_registers |= ~(u32)(CALLEE_SAVED_MASK | 1 << REG_SP);
    for (size_t i = 0; i < COUNT_OF(unwound_registers); i++) {
        u8 reg = unwound_registers[i], base = rule->saved_base[i];
        u64 address = (base == SAVED_BESIDE_FP ? fp : cfa) + rule->saved_offset[i];
        /* Compilers do not record that an epilogue has popped a register, so one saved below the stack pointer counts
         * as restored. */
        if (base == SAVED_NOWHERE || (base != SAVED_LOST && address < sp))
            continue;
        if (base != SAVED_LOST && read_stack(cursor->record, address, &value[reg], sizeof *value))
            cursor->lost_registers &= ~(1U << reg);
        else
            cursor->lost_registers |= 1U << reg;
    }
    value[REG_SP] = cfa;
    cursor->was_interrupted = false;
    if (cursor->lost_registers >> REG_PC & 1)
        return rule->saved_base[0] == SAVED_BESIDE_CFA ? UNWIND_CUT : UNWIND_FAILED;
    return UNWIND_WHOLE;
}

/* Returns whether there is a caller to go on with. Otherwise it sets how the stack ends. */
static bool step(struct native_stack *stack, struct cursor *cursor, const struct native_frame *frame)
{
    const struct unwind_rule *rule = native_function_rule(frame->function, frame->address);
    if (rule->kind == RULE_SIGNAL) {
        stack->crossed_signal = true;
        stack->end = leave_signal(cursor);
        return stack->end == UNWIND_WHOLE;
    }

    stack->frames[stack->count++] = *frame;
    u64 cfa = 0, end = cursor->record->stack->native_end;
    /* A signal handler may run on a stack of its own, at any address, so `end` does not bound it. */
    bool is_in_handler = cursor->record->stack->flags & COG_IN_SIGNAL && !stack->crossed_signal;
    stack->end = rule->kind == RULE_OUTERMOST || find_cfa(cursor, rule, &cfa) ? UNWIND_WHOLE : UNWIND_FAILED;
    if (stack->end != UNWIND_WHOLE || rule->kind == RULE_OUTERMOST || (end && cfa > end && !is_in_handler))
        return false;
    stack->end = leave_call(cursor, rule, cfa);
    return stack->end == UNWIND_WHOLE;
}

/* While the kernel handles an entry uprobe, the pc is one byte on, and nothing has been pushed. */
static bool is_after_breakpoint(const struct cursor *cursor, const struct native_frame *frame)
{
    bool is_probed =
        frame->function->role == COG_FUNCTION_CODE_COMPACTION || frame->function->role == COG_FUNCTION_FULL_GC;
    return is_probed && frame->address == frame->function->entry + 1 &&
           cursor->registers.value[REG_SP] % CALL_ALIGNMENT != 0;
}

bool unwind(struct native_stack *stack, const struct ring_record *record, const struct address_space *space,
            struct function_finder *finder)
{
    struct cursor cursor = {.record = record, .registers = record->native->registers, .was_interrupted = true};
    bool has_interpreter = false;
    stack->count = 0;
    stack->generated_pc = 0;
    stack->crossed_signal = false;
    for (u32 steps = 0; steps < MAX_NATIVE_DEPTH; steps++) {
        u64 pc = cursor.registers.value[REG_PC];
        stack->end = UNWIND_WHOLE;
        if (pc >= record->stack->code_start && pc < record->stack->code_end) {
            stack->generated_pc = pc;
            return true;
        }
        if (!cursor.was_interrupted && cursor.registers.value[REG_SP] == record->stack->native_end)
            return true;

        pc -= !cursor.was_interrupted;
        const struct mapping *mapping = address_space_find(space, pc);
        stack->end = mapping && !mapping->binary ? UNWIND_GENERATED_CODE : UNWIND_FAILED;
        if (!mapping || !mapping->binary)
            return true;
        struct native_frame frame = {.binary = mapping->binary, .address = pc - mapping->bias};
        int status = function_finder_find(finder, frame.binary, frame.address, &frame.function);
        if (status < 0)
            return status != -EAGAIN;
        frame.runtime_entry = frame.function->entry + mapping->bias;
        if (frame.function->role == COG_FUNCTION_INTERPRETER && !has_interpreter) {
            has_interpreter = true;
            stack->interpreter_registers = cursor.registers;
        }
        if (cursor.was_interrupted && is_after_breakpoint(&cursor, &frame))
            frame.address--;
        if (!step(stack, &cursor, &frame))
            return true;
    }
    stack->end = UNWIND_CUT;
    return true;
}
