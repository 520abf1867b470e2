/* Finds the innermost frame while `interpret` runs, or calls C. It keeps its frame pointer in a local variable then,
 * and `framePointer` is stale unless it has just been written out. */
#pragma once

#include "cog/walk/frames.h"

enum {
    FP_RANGE_SEARCH_STEPS = 12,
    /* Enough of the C stack's base for `interpret` and the registers that its callees save. */
    C_BASE_WORDS = 96,
};

static long halve_fp_ranges(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 middle = (walk->cursor + walk->limit) / 2;
    const struct cog_fp_range *range = cog_host_fp_range(walk, middle);
    if (!range || middle == walk->cursor)
        return COG_STOP;
    if (range->start <= walk->found)
        walk->cursor = middle;
    else
        walk->limit = middle;
    return COG_AGAIN;
}

/* It leaves the number of the range in walk->cursor. */
COG_INLINE struct cog_place cog_fp_place(struct cog_walk *walk, u64 pc)
{
    walk->cursor = 0;
    walk->limit = walk->target.fp_range_count;
    walk->found = pc - walk->target.interpret_start;
    cog_host_repeat(walk, FP_RANGE_SEARCH_STEPS, halve_fp_ranges);
    const struct cog_fp_range *range = cog_host_fp_range(walk, walk->cursor);
    return range && walk->target.fp_range_count ? range->place : (struct cog_place){.kind = COG_PLACE_UNKNOWN};
}

COG_INLINE u64 cog_register(const struct cog_walk *walk, u64 number)
{
    return walk->registers.value[cog_at_most(number, REGISTER_COUNT - 1)];
}

COG_INLINE u64 cog_value_at(struct cog_walk *walk, struct cog_place place, u64 reg)
{
    if (place.kind == COG_PLACE_UNKNOWN || place.kind == COG_PLACE_REGISTER)
        return place.kind == COG_PLACE_REGISTER ? reg : 0;
    return cog_word(walk,
                    (place.kind == COG_PLACE_BESIDE_CFA ? walk->global[COG_C_STACK_POINTER] : reg) + place.offset);
}

/* Whether `fp` is a frame of the method that is being interpreted. */
COG_ROUTINE int cog_runs_method(struct cog_walk *walk, u64 fp)
{
    if (!walk || !is_pointer(fp) || !in_stack_zone(walk, fp))
        return false;
    u64 method = cog_word(walk, fp + FRAME_METHOD);
    return method && method == walk->global[COG_METHOD];
}

static long scan_registers_for_fp(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->found = cog_runs_method(walk, cog_register(walk, index)) ? cog_register(walk, index) : 0;
    return walk->found ? COG_STOP : COG_AGAIN;
}

/* With the pc in `interpret`. */
COG_ROUTINE u64 cog_interpreter_fp(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    struct cog_place place = cog_fp_place(walk, walk->registers.value[REG_PC]), usual = walk->target.usual_fp_place;
    bool is_entering = walk->cursor == 0 && place.kind == COG_PLACE_UNKNOWN && walk->target.fp_range_count > 1;
    if (is_entering)
        return walk->global[COG_FRAME_POINTER];
    u64 fp = cog_value_at(walk, place, cog_register(walk, place.reg));
    if (cog_runs_method(walk, fp))
        return fp;
    /* A send sets the frame pointer before it fills the frame. */
    if (in_stack_zone(walk, fp) && cog_runs_method(walk, cog_word(walk, fp)))
        return cog_word(walk, fp);
    /* The compiler leaves gaps in its account, in which the variable mostly stays where it was. */
    u64 usual_fp = cog_value_at(walk, usual, cog_register(walk, usual.reg));
    if (cog_runs_method(walk, usual_fp))
        return usual_fp;
    /* A return restores the frame pointer before `method`. */
    if (in_stack_zone(walk, fp))
        return fp;
    cog_host_repeat(walk, REG_PC, scan_registers_for_fp);
    if (walk->found)
        return walk->found;
    return cog_runs_method(walk, walk->global[COG_FRAME_POINTER]) ? walk->global[COG_FRAME_POINTER] : 0;
}

static long scan_for_interpreter_call(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->cursor -= WORD;
    if (!cog_window_has(&walk->scan, walk->cursor))
        return COG_STOP;
    u64 pc = cog_peek(&walk->scan, walk->cursor);
    walk->found = in_interpreter(walk, pc) && cog_returns_from_c(walk, pc) ? walk->cursor : 0;
    return walk->found ? COG_STOP : COG_AGAIN;
}

static long scan_for_saved_fp(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->cursor -= WORD;
    if (!cog_window_has(&walk->scan, walk->cursor))
        return COG_STOP;
    u64 fp = cog_peek(&walk->scan, walk->cursor);
    walk->found = cog_runs_method(walk, fp) ? fp : 0;
    return walk->found ? COG_STOP : COG_AGAIN;
}

/* Where the return address of a call from `interpret` lies, or 0. It leaves the C stack's base in walk->scan. */
COG_ROUTINE u64 cog_find_interpreter_call(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    u64 base = walk->global[COG_C_STACK_POINTER];
    u64 size = cog_at_most(base - walk->registers.value[REG_SP], C_BASE_WORDS * WORD) & ~(WORD - 1);
    if (!cog_window_fill(walk, &walk->scan, base - size, base) ||
        in_code_zone(walk, cog_peek(&walk->scan, base - WORD)))
        return 0;
    walk->cursor = base;
    walk->found = 0;
    cog_host_repeat(walk, C_BASE_WORDS, scan_for_interpreter_call);
    return walk->found;
}

/* The register is untouched, or a callee has pushed it: as a rule the first, among its first words. */
COG_INLINE u64 cog_find_saved_fp(struct cog_walk *walk, u64 call, u64 live_value)
{
    walk->cursor = call;
    walk->found = 0;
    cog_host_repeat(walk, CALLEE_SAVED_COUNT, scan_for_saved_fp);
    if (!walk->found && cog_runs_method(walk, live_value))
        return live_value;
    if (!walk->found)
        cog_host_repeat(walk, C_BASE_WORDS, scan_for_saved_fp);
    return walk->found;
}

/* With the pc in a function that `interpret` called, whose return address lies at `call`. 0 if `framePointer` is the
 * better answer. */
COG_ROUTINE u64 cog_interpreter_fp_at_call(struct cog_walk *walk, u64 call)
{
    if (!walk)
        return 0;
    /* What it calls through a pointer is a primitive or machine code, and it writes its state out for both. */
    u64 return_pc = cog_peek(&walk->scan, call);
    if (ends_indirect_call(cog_word(walk, return_pc - WORD)))
        return 0;

    struct cog_place place = cog_fp_place(walk, return_pc - 1);
    bool is_clobbered = place.kind == COG_PLACE_REGISTER && !(CALLEE_SAVED_MASK >> (place.reg & 31) & 1);
    if (place.kind == COG_PLACE_UNKNOWN || is_clobbered) {
        if (cog_runs_method(walk, walk->global[COG_FRAME_POINTER]))
            return 0;
        place = walk->target.usual_fp_place;
    }
    if (place.kind == COG_PLACE_REGISTER) {
        walk->stack.fp_register = place.reg;
        walk->stack.saved_fp = cog_find_saved_fp(walk, call, cog_register(walk, place.reg));
        return walk->stack.saved_fp;
    }
    u64 own_frame = walk->global[COG_C_STACK_POINTER] - 2 * WORD;
    u64 fp = cog_value_at(walk, place, place.reg == REG_SP ? call + WORD : own_frame);
    return cog_runs_method(walk, fp) ? fp : 0;
}
