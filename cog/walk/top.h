/* Finds the innermost frame for each state that the VM can be caught in. Each routine leaves the walk at that frame or
 * context, after any methods that run above it, or returns false where the VM is between two consistent states. */
#pragma once

#include "cog/walk/interpreter.h"
#include "cog/walk/leaves.h"
#include "cog/walk/process.h"

enum {
    MAX_ARGUMENT_WORDS = 24 /* a receiver, 15 arguments, and a frame's first words */
};

/* After a page's base frame has returned, the frame pointer is 0 until the next page is found. */
COG_INLINE bool cog_start_below_page(struct cog_walk *walk, u64 address_in_page)
{
    if (!cog_enter_page(walk, address_in_page))
        return false;
    cog_leave_page(walk);
    return true;
}

COG_INLINE bool cog_start_at(struct cog_walk *walk, u64 fp)
{
    walk->fp = fp;
    return cog_enter_page(walk, fp);
}

/* The caller's pc may be held elsewhere while a frame is built or taken down. */
COG_INLINE bool cog_skip_frame(struct cog_walk *walk)
{
    bool has_caller = cog_go_to_caller(walk);
    walk->return_pc = 0;
    return has_caller;
}

/* `next` holds the bytes at the pc. It is 0 on the C stack, where the method runs its primitive. */
COG_ROUTINE int cog_emit_running_unit(struct cog_walk *walk, u64 next)
{
    if (!walk)
        return 0;
    u32 role = cog_unit_is_block(&walk->unit) ? COG_ROLE_BLOCK : COG_ROLE_FRAME, slot = cog_find_unit_name(walk, role);
    if (!cog_unit_is_pic(walk)) {
        cog_note_position(walk, COG_AT_MACHINE_PC, walk->registers.value[REG_PC] - walk->unit.home);
        if (next)
            cog_note_running_receiver(walk, is_return(next));
        else
            cog_note_class(walk, cog_find_class_sent_to(walk), COG_RECEIVER_IS_SURE);
        walk->has_innermost_method = true;
    }
    cog_count_frame(walk, role, slot, false);
    return 0;
}

/* The frame pointer may be the running method's, or its caller's. `next` holds the bytes at `pc`. */
COG_ROUTINE int cog_start_in_method(struct cog_walk *walk, u64 pc, u64 next, u64 field)
{
    if (!walk)
        return false;
    bool in_frames_home = cog_read_unit(walk, field) && cog_unit_holds(&walk->unit, pc);
    if (in_frames_home && pc - walk->unit.home < cog_abort_end(walk))
        return true;
    if ((!in_frames_home || walk->unit.header.block_entry_offset) && !cog_find_unit(walk, pc))
        return false;
    /* At its return, a method has restored the frame pointer. */
    if (walk->unit.address != field || is_return(next) || !cog_unit_has_frame(walk, pc))
        cog_emit_running_unit(walk, next);
    else
        walk->pc_place = COG_PC_IN_PROCESSOR;
    return true;
}

/* Pharo's code loads the C stack's base with the stack pointer swapped into another register. What stands in for it
 * meanwhile may be the address of a frame that is long dead. */
COG_INLINE bool cog_is_swapping_stacks(const struct cog_walk *walk, u64 next)
{
    u64 other = walk->registers.value[REG_AX];
    return may_load_swapped_stack_pointer(next) &&
           (other == walk->global[COG_STACK_POINTER] || other == walk->global[COG_C_STACK_POINTER]);
}

COG_ROUTINE int cog_start_in_machine_code(struct cog_walk *walk)
{
    if (!walk)
        return false;
    u64 pc = walk->registers.value[REG_PC], sp = walk->registers.value[REG_SP], fp = walk->registers.value[REG_FP];
    u64 next = cog_word(walk, pc);
    if (cog_is_swapping_stacks(walk, next))
        return false;
    walk->top_sp = sp;
    walk->pc_place = COG_PC_ON_STACK;
    if (loads_frame_pointer(next))
        fp = walk->global[COG_FRAME_POINTER];
    if (fp ? fp - sp >= cog_page_size(walk) || !cog_start_at(walk, fp) : !cog_start_below_page(walk, sp))
        return false;

    bool is_empty = fp == sp;
    if (is_empty && !cog_skip_frame(walk))
        return false;
    if (in_trampolines(walk, pc)) {
        cog_emit_trampoline_caller(walk, sp, COG_ROLE_FRAME);
        return true;
    }
    return cog_start_in_method(walk, pc, next, fp && !is_empty ? cog_frame_word(walk, FRAME_METHOD) & ~(WORD - 1) : 0);
}

static long scan_for_primitive_call(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->cursor -= WORD;
    if (walk->cursor < walk->registers.value[REG_SP])
        return COG_STOP;
    u64 word = cog_word(walk, walk->cursor);
    /* The first is the return address of the primitive's method. */
    if (!walk->top_sp && in_code_zone(walk, word))
        walk->top_sp = walk->cursor;
    if (!in_method_zone(walk, word) || !cog_returns_from_c(walk, word))
        return walk->found ? COG_STOP : COG_AGAIN;
    walk->found = walk->cursor;
    /* If the stack was aligned for the call, this is old contents of the padding, and the next word counts. */
    return walk->cursor % CALL_ALIGNMENT ? COG_STOP : COG_AGAIN;
}

/* Only a saved frame pointer is an aligned address in the stack zone: no object lies there. */
static long scan_for_saved_frame_pointer(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 word = cog_peek(&walk->frames, walk->cursor);
    if (walk->cursor == walk->page.base_fp || (is_pointer(word) && in_stack_zone(walk, word))) {
        walk->fp = walk->cursor;
        return COG_STOP;
    }
    walk->cursor += WORD;
    return COG_AGAIN;
}

/* C runs on the Smalltalk stack and has reused the frame pointer. Only `stackPointer` was written. */
COG_ROUTINE int cog_start_in_fast_primitive(struct cog_walk *walk)
{
    if (!walk)
        return false;
    u64 top = walk->global[COG_STACK_POINTER];
    walk->stack.flags |= COG_IN_FAST_PRIMITIVE;
    if (top - walk->registers.value[REG_SP] >= cog_page_size(walk) || !cog_enter_page(walk, top))
        return false;
    walk->cursor = top;
    walk->found = 0;
    cog_host_repeat(walk, MAX_ARGUMENT_WORDS, scan_for_primitive_call);
    if (!walk->found)
        return false;
    walk->stack.native_end = walk->found + WORD;
    walk->pc_place = COG_PC_ON_STACK;
    cog_offer_entry_leaf(walk, cog_word(walk, walk->found));

    walk->cursor = top;
    cog_host_repeat(walk, COG_WINDOW_WORDS, scan_for_saved_frame_pointer);
    return walk->fp != 0;
}

/* Whether the interpreter frame's stacked receiver is a closure that was made in the frame's method. */
COG_INLINE bool cog_frame_has_own_closure(struct cog_walk *walk)
{
    u64 closure = cog_follow(walk, cog_stacked_receiver(walk));
    if (header_class_index(walk->header) != CLASS_INDEX_EMBEDDED_CLOSURE)
        return false;
    u64 home = cog_slot(walk, cog_slot(walk, closure, CLOSURE_OUTER_CONTEXT), CONTEXT_METHOD);
    return home == cog_follow(walk, cog_frame_word(walk, FRAME_METHOD));
}

COG_ROUTINE int cog_start_in_interpreter(struct cog_walk *walk)
{
    if (!walk || !cog_start_at(walk, cog_interpreter_fp(walk)))
        return false;
    /* A method's new frame gets its flags last, so "is a block" may be left from an older one. */
    if (cog_frame_flags(walk) & INTERPRETER_FRAME_IS_BLOCK && !cog_frame_has_own_closure(walk))
        walk->frames.words[frame_word_index(walk->target.layout.frame.flags)] &= ~(u64)INTERPRETER_FRAME_IS_BLOCK;
    walk->pc_place = COG_PC_IN_INTERPRETER;
    return true;
}

/* The run-time keeps the state in its globals. */
COG_ROUTINE int cog_start_at_frame_pointer(struct cog_walk *walk)
{
    if (!walk)
        return false;
    u64 fp = walk->global[COG_FRAME_POINTER], sp = walk->global[COG_STACK_POINTER];
    if (!fp) {
        u64 base = walk->global[COG_STACK_PAGE] + __builtin_offsetof(struct stack_page, base_address);
        return cog_start_below_page(walk, cog_word(walk, base));
    }
    if (!cog_start_at(walk, fp))
        return false;
    /* A switch loads the frame pointer from the page's record, then the stack pointer, and pops the pc. */
    walk->stack.may_be_resumed = walk->page.head_fp == fp && (sp == walk->page.head_sp + WORD ||
                                                              walk->page.base_address - sp >= cog_page_size(walk));
    /* A frame is built after `framePointer` is set and before `stackPointer` is, and a return goes the other way. */
    bool is_unfinished = sp - (fp + FRAME_LOWEST) - 1 < MAX_ARGUMENT_WORDS * WORD;
    return !is_unfinished || cog_skip_frame(walk);
}

/* A context that dies loses its sender first, and then its pc. */
COG_INLINE bool cog_start_at_single_context(struct cog_walk *walk, u64 context)
{
    u64 sender = cog_word(walk, slot_address(context, CONTEXT_SENDER)), nil = walk->global[COG_NIL];
    walk->context = context;
    return header_class_index(walk->header) == CLASS_INDEX_CONTEXT && !is_small_integer(sender) && sender != nil &&
           cog_word(walk, slot_address(context, CONTEXT_PC)) != nil;
}

/* A snapshot moves all frames into the heap, and before it collects leaves the innermost in the active Process. Until
 * then, the page that was given up still points to it. */
COG_ROUTINE int cog_start_without_pages(struct cog_walk *walk)
{
    if (!walk)
        return false;
    if (cog_start_at_single_context(walk, cog_slot(walk, cog_active_process(walk), PROCESS_SUSPENDED_CONTEXT)))
        return true;
    u64 fp = walk->global[COG_FRAME_POINTER];
    return in_stack_zone(walk, fp) &&
           cog_start_at_single_context(walk, cog_follow(walk, cog_word(walk, fp + walk->target.layout.frame.context)));
}

/* `interpret` frees the page of a base frame that returns, and may then refill it from the context that it returns to.
 * A primitive frees pages too, but leaves their frames as they are. */
COG_INLINE bool cog_has_returned_from_page(struct cog_walk *walk, u64 call)
{
    return walk->fp && !walk->page.base_fp && !ends_indirect_call(cog_word(walk, cog_word(walk, call) - WORD));
}

COG_ROUTINE int cog_start_in_runtime(struct cog_walk *walk)
{
    if (!walk)
        return false;
    u64 pc = walk->registers.value[REG_PC], base = walk->global[COG_C_STACK_POINTER];
    u64 call = in_code_zone(walk, pc) ? 0 : cog_find_interpreter_call(walk);
    if (!walk->global[COG_STACK_PAGE]) {
        if (!cog_start_without_pages(walk))
            return false;
    } else {
        walk->top_sp = call ? 0 : walk->global[COG_STACK_POINTER];
        u64 fp = call ? cog_interpreter_fp_at_call(walk, call) : 0;
        if (fp && fp != walk->global[COG_FRAME_POINTER])
            walk->stack.flags |= COG_FP_FROM_INTERPRETER;
        if (!(walk->stack.flags & COG_FP_FROM_INTERPRETER ? cog_start_at(walk, fp) : cog_start_at_frame_pointer(walk)))
            return false;
        if (call && cog_has_returned_from_page(walk, call)) {
            /* The daemon checks both against the C stack. */
            walk->stack.flags |= COG_FP_FROM_INTERPRETER;
            walk->stack.call_pc = cog_word(walk, call);
            cog_leave_page(walk);
        }
        walk->pc_place = call ? COG_PC_IN_INTERPRETER : COG_PC_ON_STACK_OR_SAVED;
        if (!call)
            cog_emit_trampoline_caller(walk, walk->global[COG_STACK_POINTER], COG_ROLE_CALLER_LEAF);
    }

    if (in_method_zone(walk, pc)) {
        if (!cog_find_unit(walk, pc))
            return false;
        cog_emit_running_unit(walk, 0);
    } else if (!in_trampolines(walk, pc)) {
        cog_offer_entry_leaf(walk, cog_word(walk, base - WORD));
        cog_offer_new_method_leaf(walk);
    }
    return true;
}
