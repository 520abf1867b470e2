#include "daemon/symbolize/stitch.h"

#include "daemon/model/details.h"
#include "util/frame_names.h"

/* What the unwound C frames tell about the VM's state. */
struct findings {
    u32 shown;           /* how many C frames show; the Smalltalk method replaces those from `interpret` outwards */
    u32 collector_count; /* so many of the innermost belong to the collector */
    u64 generated_pc;
    const struct cog_trampoline *trampoline; /* the one at `generated_pc`, if any */
    enum cog_function_role activity;
    bool is_whole, has_interpreter, has_primitive, has_callback, has_process_switch, has_callback_switch,
        has_activation;
};

static struct sample_frame *push(struct stitched *stack, const char *name, enum frame_kind kind, u64 number,
                                 enum serial_source source)
{
    stack->details[stack->count] = (struct profile_frame){.name = name, .kind = kind};
    stack->frames[stack->count] =
        (struct sample_frame){.serial = frame_serial(source, number), .frame = &stack->details[stack->count]};
    return &stack->frames[stack->count++];
}

/* `name` must be a literal: its address is its serial. */
static void push_constant(struct stitched *stack, const char *name, enum frame_kind kind)
{
    push(stack, name, kind, (uintptr_t)name, SERIAL_CONSTANT);
}

static void push_incomplete(struct stitched *stack, enum incomplete_reason reason)
{
    push_constant(stack, incomplete_frame_name(reason), FRAME_MISSING);
    stack->flags |= SAMPLE_INCOMPLETE;
    stack->reason = stack->reason ? stack->reason : reason;
}

static void push_truncated(struct stitched *stack)
{
    push_constant(stack, NAME_OF_TRUNCATED, FRAME_MISSING);
    stack->flags |= SAMPLE_TRUNCATED;
}

static void push_method(struct stitched *stack, const struct cog_frame *frame)
{
    if (!frame->name) {
        push_incomplete(stack, INCOMPLETE_UNNAMED_METHOD);
        return;
    }
    sample_frame_set_method(&stack->frames[stack->count], &stack->details[stack->count], frame, SERIAL_SMALLTALK);
    stack->count++;
}

static enum cog_function_role activity_by_flags(u8 flags)
{
    if (flags & COG_IN_FULL_GC)
        return COG_FUNCTION_FULL_GC;
    if (flags & COG_IN_SCAVENGE)
        return COG_FUNCTION_SCAVENGE;
    return flags & COG_IN_CODE_COMPACTION ? COG_FUNCTION_CODE_COMPACTION : COG_FUNCTION_PLAIN;
}

static struct findings examine(const struct stitch_input *input)
{
    const struct native_stack *native = input->native;
    /* The kernel steps over a probed instruction in a page of its own, where there is nothing to unwind. */
    bool is_in_probe = native && !native->count && input->record->stack->end == COG_END_ANCHORED;
    struct findings found = {
        .is_whole = !native || is_in_probe || native->end == UNWIND_WHOLE,
        .generated_pc = native ? native->generated_pc : input->record->header->pc,
        .activity = activity_by_flags(input->record->stack->flags),
    };
    bool runs_smalltalk = input->smalltalk->stack.end != COG_END_NO_SMALLTALK;
    for (; native && found.shown < native->count; found.shown++) {
        const struct native_frame *frame = &native->frames[found.shown];
        enum cog_function_role role = frame->function->role;
        if (role == COG_FUNCTION_INTERPRETER && runs_smalltalk) {
            found.has_interpreter = found.is_whole = true;
            found.generated_pc = 0;
            break;
        }
        found.has_callback |= role == COG_FUNCTION_CALLBACK;
        found.has_callback_switch |= role == COG_FUNCTION_CALLBACK_SWITCH;
        found.has_activation |= role == COG_FUNCTION_ACTIVATION;
        found.has_process_switch |= role == COG_FUNCTION_PROCESS_SWITCH || role == COG_FUNCTION_CALLBACK_SWITCH;
        if (found.shown && cog_is_threaded_call(role, frame[-1].function->name))
            role = COG_FUNCTION_THREADED_CALL;
        found.has_primitive |=
            role == COG_FUNCTION_PRIMITIVE || frame->runtime_entry == input->smalltalk->stack.primitive_function;
        if (role >= COG_FUNCTION_IDLE && role > found.activity)
            found.activity = role;
        if (role >= COG_FUNCTION_SCAVENGE)
            found.collector_count = found.shown + 1;
    }
    if (found.generated_pc && found.generated_pc < input->record->stack->method_zone_start)
        found.trampoline = cog_image_trampoline(input->image, found.generated_pc);
    return found;
}

/* Whether the C stack contradicts what the kernel assumed when it chose the innermost frame. */
static enum incomplete_reason refute(const struct stitch_input *input, const struct findings *found)
{
    const struct cog_stack *walked = &input->smalltalk->stack;
    /* The C frames of a switch are those of the Process that it suspends. */
    if (found->has_callback_switch || (found->has_process_switch && walked->may_be_resumed))
        return (enum incomplete_reason)COG_END_UNSETTLED;
    if (!input->native || !input->native->count || !found->is_whole || walked->end == COG_END_NO_SMALLTALK)
        return INCOMPLETE_NONE;
    if (input->native->crossed_signal != !!(input->record->stack->flags & COG_IN_SIGNAL))
        return INCOMPLETE_SIGNAL;
    const u64 *registers = input->native->interpreter_registers.value;
    bool needs_saved_fp = walked->saved_fp && (walked->flags & COG_FP_FROM_INTERPRETER || !found->has_activation);
    bool has_wrong_fp = found->has_interpreter &&
                        ((needs_saved_fp && registers[walked->fp_register % REGISTER_COUNT] != walked->saved_fp) ||
                         (walked->call_pc && registers[REG_PC] != walked->call_pc));
    if (has_wrong_fp || (walked->flags & COG_IN_FAST_PRIMITIVE && found->generated_pc != walked->entry_pc) ||
        (walked->flags & COG_FP_FROM_INTERPRETER && !found->has_interpreter))
        return (enum incomplete_reason)COG_END_UNSETTLED;
    return INCOMPLETE_NONE;
}

/* Whether the C code returns into a cePrimReturnEnterCogCode trampoline. That trampoline did not make the call: a
 * primitive's method pushed its address in place of the method's own. */
static bool returns_as_primitive(const struct findings *found)
{
    const struct cog_trampoline *trampoline = found->trampoline;
    return trampoline && trampoline->is_primitive_return && trampoline->address == found->generated_pc && found->shown;
}

/* Whether the C code is the primitive of the VM's `newMethod`. The primitive's own frame is not always there as proof:
 * a tail call removes it from the C stack, and a callback restores only `newMethod`. */
static bool runs_new_method(const struct stitch_input *input, const struct findings *found)
{
    return found->has_primitive || returns_as_primitive(found) ||
           (input->smalltalk->stack.flags & COG_IN_PRIMITIVE && found->has_interpreter && found->shown);
}

static const struct cog_frame *choose_leaf(const struct stitch_input *input, const struct findings *found)
{
    const struct cog_frames *smalltalk = input->smalltalk;
    if (found->has_callback ||
        (found->shown && cog_primitive_activates_block(input->native->frames[found->shown - 1].function->name)))
        return NULL;
    /* Activating a method may compact the code zone, after which the stale return address can lie in another method. */
    if (smalltalk->entry_leaf.name && found->generated_pc == smalltalk->stack.entry_pc && !found->has_activation)
        return &smalltalk->entry_leaf;
    if (smalltalk->new_method_leaf.name && runs_new_method(input, found))
        return &smalltalk->new_method_leaf;
    return found->trampoline && smalltalk->caller_leaf.name ? &smalltalk->caller_leaf : NULL;
}

/* Whether a primitive runs whose method is unknown. On the way into and out of a callback, and in the interpreter after
 * one, nothing proves which method it belongs to. */
static bool lacks_leaf(const struct stitch_input *input, const struct findings *found)
{
    if (!found->shown || !(found->has_interpreter || found->has_callback))
        return false;
    const struct native_frame *called = &input->native->frames[found->shown - 1];
    return cog_primitive_may_call_back(called->function->name, called->binary->vm_facts != NULL);
}

static void push_smalltalk(struct stitched *stack, const struct stitch_input *input, const struct findings *found)
{
    const struct cog_frames *smalltalk = input->smalltalk;
    enum cog_end end = smalltalk->stack.end;
    enum incomplete_reason refuted = refute(input, found);
    stack->knows_process = !found->has_process_switch;
    if (end >= COG_END_FIRST_INCOMPLETE && found->activity == COG_FUNCTION_CODE_COMPACTION)
        refuted = INCOMPLETE_CODE_COMPACTION;
    if (refuted) {
        push_incomplete(stack, refuted);
        return;
    }

    if (end >= COG_END_FIRST_INCOMPLETE)
        push_incomplete(stack, (enum incomplete_reason)end);
    else if (end == COG_END_TRUNCATED)
        push_truncated(stack);
    for (u32 i = smalltalk->count; i-- > 0;)
        push_method(stack, &smalltalk->frames[i]);
    const struct cog_frame *leaf = choose_leaf(input, found);
    if (leaf)
        push_method(stack, leaf);
    else if (lacks_leaf(input, found))
        push_incomplete(stack, INCOMPLETE_UNNAMED_METHOD);
    if (leaf ? leaf == &smalltalk->new_method_leaf && found->has_interpreter
             : smalltalk->stack.flags & COG_TOP_INTERPRETED)
        stack->flags |= SAMPLE_INTERPRETED;
}

static void push_generated(struct stitched *stack, const struct stitch_input *input, const struct findings *found)
{
    const struct cog_trampoline *trampoline = found->trampoline;
    bool is_walked = input->smalltalk->stack.end != COG_END_NO_SMALLTALK;
    bool has_no_name =
        found->generated_pc && (found->generated_pc < input->record->stack->method_zone_start || !is_walked);
    if (returns_as_primitive(found))
        return;
    if (trampoline)
        push(stack, trampoline->frame_name, FRAME_VM, trampoline->serial, SERIAL_TRAMPOLINE);
    else if (has_no_name || (!found->is_whole && input->native->end == UNWIND_GENERATED_CODE))
        push_constant(stack, NAME_OF_JIT, FRAME_VM);
}

static void push_native(struct stitched *stack, const struct stitch_input *input, const struct findings *found)
{
    /* Without Smalltalk frames, generated code is as far out as a stack can go. */
    bool ends_at_jit =
        input->native->end == UNWIND_GENERATED_CODE && input->smalltalk->stack.end == COG_END_NO_SMALLTALK;
    if (!found->is_whole && input->native->end == UNWIND_CUT)
        push_truncated(stack);
    else if (!found->is_whole && !ends_at_jit)
        push_incomplete(stack, INCOMPLETE_NATIVE);
    push_generated(stack, input, found);

    for (u32 i = found->shown; i-- > 0;) {
        const struct native_frame *native = &input->native->frames[i];
        bool is_vm = native->binary->vm_facts != NULL, is_collector = is_vm && i < found->collector_count;
        enum frame_kind kind = is_collector ? FRAME_GC : is_vm ? FRAME_VM : FRAME_LIBRARY;
        struct sample_frame *frame = push(stack, native->function->name, kind, native->function->serial,
                                          is_collector ? SERIAL_COLLECTOR : SERIAL_NATIVE);
        frame->binary = native->binary;
        frame->address = native->address;
        stack->details[stack->count - 1].library = native->binary->path;
    }
}

static void push_kernel(struct stitched *stack, const struct stitch_input *input)
{
    u32 count = input->record->header->kernel_frames;
    if (count >= MAX_KERNEL_FRAMES)
        push_truncated(stack);
    for (u32 i = count < MAX_KERNEL_FRAMES ? count : MAX_KERNEL_FRAMES; i-- > 0;) {
        /* A return address may already lie in the next function. */
        u64 address = input->record->kernel_frames[i] - (i > 0);
        const struct kernel_symbol *symbol = kernel_names_find(input->kernel_names, address);
        if (symbol)
            push(stack, symbol->name, FRAME_KERNEL, symbol->serial, SERIAL_KERNEL);
        else
            push_incomplete(stack, INCOMPLETE_UNNAMED_KERNEL_CODE);
    }
}

/* A wait is sampled from a tracepoint in the scheduler. The frames between `__schedule` and our BPF program are not
 * part of the wait. */
static void drop_tracing_frames(struct stitched *stack)
{
    for (u32 i = stack->count; i-- > 0 && stack->details[i].kind >= FRAME_KERNEL;) {
        if (strcmp(stack->details[i].name, "__schedule") == 0) {
            stack->count = i + 1;
            return;
        }
    }
}

void stitch(struct stitched *stack, const struct stitch_input *input)
{
    stack->count = stack->flags = 0;
    stack->reason = INCOMPLETE_NONE;
    stack->knows_process = false;
    if (input->record->header->flags & RECORD_HAS_USER_STATE) {
        struct findings found = examine(input);
        push_smalltalk(stack, input, &found);
        const char *marker = cog_activity_marker(found.activity);
        if (marker)
            push_constant(stack, marker, found.activity >= COG_FUNCTION_SCAVENGE ? FRAME_GC : FRAME_VM);
        if (input->native)
            push_native(stack, input, &found);
        else
            push_generated(stack, input, &found);
    }
    push_kernel(stack, input);
    if (ring_record_begins_wait(input->record))
        drop_tracing_frames(stack);
    if (stack->count == 0)
        push_incomplete(stack, (enum incomplete_reason)COG_END_UNSETTLED);
}

void stitch_new_object(struct stitched *stack, const char *name, u64 number)
{
    push(stack, name, FRAME_VM, number, SERIAL_NEW_OBJECT);
}
