/* The walker's entry points. A host fills in its part of the state, then calls cog_walk_begin(), and for the thread
 * that runs Smalltalk cog_walk_locate() and cog_walk_stack(). */
#pragma once

#include "cog/walk/globals.h"
#include "cog/walk/top.h"

enum {
    SIGNAL_SCAN_WORDS = 128
};

COG_ROUTINE int cog_walk_begin(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    cog_read_globals(walk);
    walk->stack = (struct cog_stack){
        .code_start = walk->global[COG_CODE_BASE],
        .method_zone_start = walk->global[COG_METHOD_ZONE_BASE],
        .code_end = walk->global[COG_CODE_LIMIT],
        .end = COG_END_NO_SMALLTALK,
        .has_all_lines = walk->wants_lines,
    };
    walk->fp = walk->context = walk->return_pc = walk->signal_end = walk->top_sp = walk->frames.size = 0;
    walk->depth = walk->detail_bytes = walk->copy_cost = walk->read_errors = 0;
    walk->pc_place = COG_PC_NOWHERE;
    walk->has_innermost_method = walk->has_missed_page = false;
    walk->item = (struct cog_item){0};
    cog_forget_receivers(walk);
    return 0;
}

/* True only of the thread that runs Smalltalk, and of it most of the time. */
COG_INLINE bool cog_is_surely_vm_thread(const struct cog_walk *walk)
{
    u64 sp = walk->registers.value[REG_SP];
    return !walk->lacks_globals && cog_has_started(walk) &&
           (in_stack_zone(walk, sp) || walk->global[COG_C_STACK_POINTER] - sp < MEMORY_PAGE_SIZE);
}

static long scan_for_signal_frame(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 word = cog_peek(&walk->scan, walk->cursor);
    walk->cursor += WORD;
    if (word != USER_SEGMENTS)
        return COG_AGAIN;
    cog_host_read(walk, &walk->signal, sizeof walk->signal, walk->cursor - sizeof walk->signal);
    if (!is_signal_frame(&walk->signal))
        return COG_AGAIN;
    COPY_REGISTERS(&walk->registers, &walk->signal);
    walk->signal_end = walk->cursor;
    walk->stack.flags |= COG_IN_SIGNAL;
    return COG_STOP;
}

/* Ends the walk if it is so. Zeros in place of the VM's counters would make names of long ago look fresh. */
COG_INLINE bool cog_is_unreadable(struct cog_walk *walk)
{
    if (walk->lacks_globals)
        walk->stack.end = COG_END_UNREADABLE;
    return walk->lacks_globals;
}

/* Finds what a signal interrupted, which C frames belong to the sample, and whether the collector runs. Returns
 * whether there is a Smalltalk stack to walk. */
COG_ROUTINE int cog_walk_locate(struct cog_walk *walk)
{
    if (!walk || cog_is_unreadable(walk) || !cog_has_started(walk))
        return false;
    u64 pc = walk->registers.value[REG_PC], sp = walk->registers.value[REG_SP];
    u64 base = walk->global[COG_C_STACK_POINTER];
    if (!in_code_zone(walk, pc))
        cog_read_group(walk, COG_GROUP_RUNTIME);
    if (cog_is_unreadable(walk))
        return false;
    bool is_shallow = base - sp < SIGNAL_STACK_USE;
    if (!in_code_zone(walk, pc) && !is_shallow &&
        cog_window_fill(walk, &walk->scan, sp, sp + SIGNAL_SCAN_WORDS * WORD)) {
        walk->cursor = sp;
        cog_host_repeat(walk, SIGNAL_SCAN_WORDS, scan_for_signal_frame);
        sp = walk->registers.value[REG_SP];
    }

    if (in_stack_zone(walk, sp))
        walk->stack.native_end = sp;
    /* Pharo's code loads the C stack's base through another register, whose old value is the stack pointer meanwhile.
     */
    else if (base - sp < MAX_C_STACK || in_code_zone(walk, walk->registers.value[REG_PC]))
        walk->stack.native_end = base;
    else
        return false;

    u64 mode = walk->global[COG_GC_MODE], phase = walk->global[COG_GC_PHASE];
    if (mode == GC_MODE_FULL || phase == GC_PHASE_COMPACTION)
        walk->stack.flags |= COG_IN_FULL_GC;
    else if (mode == GC_MODE_SCAVENGE || phase == GC_PHASE_SCAVENGE)
        walk->stack.flags |= COG_IN_SCAVENGE;
    return true;
}

COG_INLINE bool cog_start(struct cog_walk *walk)
{
    u64 pc = walk->registers.value[REG_PC];
    bool is_on_pages = in_stack_zone(walk, walk->registers.value[REG_SP]);
    cog_trust_code_memos(walk, !is_on_pages && !in_interpreter(walk, pc) && !(walk->stack.flags & COG_IN_SCAVENGE));
    if (is_on_pages)
        return in_code_zone(walk, pc) ? cog_start_in_machine_code(walk) : cog_start_in_fast_primitive(walk);
    return in_interpreter(walk, pc) ? cog_start_in_interpreter(walk) : cog_start_in_runtime(walk);
}

/* After a Process switch, `interpret` holds the old Process's frame until it has loaded the new one's. */
COG_INLINE bool cog_may_have_switched(const struct cog_walk *walk)
{
    return in_interpreter(walk, walk->registers.value[REG_PC]) && walk->page_record != walk->global[COG_STACK_PAGE];
}

COG_ROUTINE int cog_locate_interpreter(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    walk->interpreter_ip = 0;
    u64 field = cog_frame_word(walk, FRAME_METHOD);
    if (walk->pc_place != COG_PC_IN_INTERPRETER || !walk->fp || is_machine_frame(walk, field))
        return 0;
    u64 method = cog_follow(walk, field);
    if (header_format(walk->header) < FORMAT_COMPILED_CODE)
        return 0;
    u64 slots = header_slots(walk->header);
    if (slots == OVERFLOW_SLOTS)
        slots = overflow_slots(cog_word(walk, method - WORD));
    walk->interpreter_ip = cog_interpreter_ip(walk, method, WORD + slots * WORD);
    return 0;
}

COG_INLINE void cog_walk_stack(struct cog_walk *walk)
{
    if (!walk->has_ordered_zones) {
        walk->stack.end = COG_END_ZONES_OUT_OF_ORDER;
        return;
    }
    if (walk->global[COG_GC_PHASE] == GC_PHASE_COMPACTION) {
        walk->stack.end = COG_END_HEAP_COMPACTION;
        return;
    }
    bool has_started = cog_start(walk);
    if (has_started)
        cog_locate_interpreter(walk);
    if (!has_started || !cog_may_have_switched(walk))
        cog_emit_process(walk, cog_active_process(walk));
    if (has_started)
        cog_walk_frames(walk);
    else
        walk->stack.end = walk->has_missed_page ? COG_END_UNREADABLE : COG_END_UNSETTLED;
}
