/* Finds the innermost frame while `interpret` runs, or calls C. It keeps its frame pointer in a local variable then,
 * and `framePointer` is stale unless it has just been written out. */
#pragma once

#include "cog/walk/frames.h"

enum {
    FP_RANGE_SEARCH_STEPS = 12,
    /* Enough of the C stack's base for `interpret` and the registers that its callees save. */
    C_BASE_WORDS = 96,
    /* Enough of its top for any function that `interpret` calls without first setting `framePointer`. */
    C_TOP_WORDS = 128,
    INTERPRETER_WORDS = 32, /* of its own C frame */
    AMBIGUOUS = 1,          /* no frame pointer is odd */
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
    if (place.kind == COG_PLACE_BESIDE_CFA && walk->target.layout.has_loose_c_stack)
        return 0;
    return cog_word(walk,
                    (place.kind == COG_PLACE_BESIDE_CFA ? walk->global[COG_C_STACK_POINTER] : reg) + place.offset);
}

/* Whether `fp` is a frame of the method that is being interpreted. It may be a dead one, or an outer one. */
COG_ROUTINE int cog_runs_method(struct cog_walk *walk, u64 fp)
{
    if (!walk || !is_pointer(fp) || !in_stack_zone(walk, fp))
        return false;
    u64 words[2];
    cog_host_read(walk, words, sizeof words, fp + FRAME_METHOD);
    u64 method = words[0], caller = words[1];
    return method && method == walk->global[COG_METHOD] && (!caller || caller - fp < cog_page_size(walk));
}

/* Leaves the one frame that has been offered in walk->found, or AMBIGUOUS. A recursive send or return has two at hand,
 * and the caller of the two is alive for sure. */
COG_ROUTINE int cog_offer_fp(struct cog_walk *walk, u64 fp)
{
    if (!walk)
        return COG_STOP;
    u64 known = walk->found;
    if (fp == known || walk->page.base_address - fp >= cog_page_size(walk) || !cog_runs_method(walk, fp) ||
        (known && cog_word(walk, fp) == known))
        return COG_AGAIN;
    walk->found = !known || cog_word(walk, known) == fp ? fp : AMBIGUOUS;
    return walk->found == AMBIGUOUS ? COG_STOP : COG_AGAIN;
}

static long offer_register(u32 index, struct cog_loop *loop)
{
    return cog_offer_fp(loop->walk, cog_register(loop->walk, index)) ? COG_STOP : COG_AGAIN;
}

static long offer_stack_word(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 address = walk->scan.start + index * WORD;
    return !cog_window_has(&walk->scan, address) || cog_offer_fp(walk, cog_peek(&walk->scan, address)) ? COG_STOP
                                                                                                       : COG_AGAIN;
}

/* For when nothing says where the variable is. It is in a register, on the part of the C stack that is in walk->scan,
 * or written out. Returns the only frame of the method among them, or 0, or AMBIGUOUS. */
COG_ROUTINE u64 cog_search_for_fp(struct cog_walk *walk)
{
    if (!walk || !cog_host_read(walk, &walk->page, sizeof walk->page, walk->global[COG_STACK_PAGE]))
        return 0;
    walk->found = 0;
    cog_host_repeat(walk, REG_PC, offer_register);
    /* What is in a register is recent, while the stack has old copies. */
    if (walk->found)
        return walk->found;
    cog_host_repeat(walk, C_TOP_WORDS + INTERPRETER_WORDS, offer_stack_word);
    if (walk->found != AMBIGUOUS)
        cog_offer_fp(walk, walk->global[COG_FRAME_POINTER]);
    return walk->found;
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
    bool is_guess = !walk->target.fp_range_count;
    place = is_guess ? usual : place;
    u64 fp = cog_value_at(walk, place, cog_register(walk, place.reg));
    if (cog_runs_method(walk, fp))
        return fp;
    /* The compiler leaves gaps in its account, in which the variable mostly stays where it was. */
    u64 usual_fp = cog_value_at(walk, usual, cog_register(walk, usual.reg));
    bool has_usual = cog_runs_method(walk, usual_fp), is_returning = has_usual && cog_word(walk, usual_fp) == fp;
    /* A send sets the frame pointer before it fills the frame. */
    if (!is_guess && !is_returning && in_stack_zone(walk, fp) && cog_runs_method(walk, cog_word(walk, fp)))
        return cog_word(walk, fp);
    if (has_usual)
        return usual_fp;
    /* A return restores the frame pointer before `method`. */
    if (!is_guess && in_stack_zone(walk, fp))
        return fp;

    u64 sp = walk->registers.value[REG_SP];
    cog_window_fill(walk, &walk->scan, sp, sp + INTERPRETER_WORDS * WORD);
    u64 found = cog_search_for_fp(walk);
    if (found && found != AMBIGUOUS)
        return found;
    if (!is_pointer(fp) || !in_stack_zone(walk, fp))
        return 0;
    return cog_runs_method(walk, cog_word(walk, fp)) ? cog_word(walk, fp) : fp;
}

/* Looks for a return address in `interpret`, from walk->cursor on, in steps of walk->limit: a word up or down. */
static long scan_for_interpreter_call(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->cursor += walk->limit;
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

/* A callback runs `interpret` within `interpret`, so the search goes outwards. It may meet a dead return address. */
COG_INLINE void cog_find_innermost_call(struct cog_walk *walk)
{
    u64 sp = walk->registers.value[REG_SP] & ~(WORD - 1);
    cog_window_fill(walk, &walk->scan, sp,
                    sp + cog_at_most(walk->global[COG_C_STACK_POINTER] - sp, (C_TOP_WORDS + INTERPRETER_WORDS) * WORD));
    walk->cursor = sp - WORD;
    walk->limit = WORD;
    cog_host_repeat(walk, C_TOP_WORDS, scan_for_interpreter_call);
}

COG_INLINE void cog_find_outermost_call(struct cog_walk *walk)
{
    u64 base = walk->global[COG_C_STACK_POINTER];
    u64 size = cog_at_most(base - walk->registers.value[REG_SP], C_BASE_WORDS * WORD) & ~(WORD - 1);
    if (!cog_window_fill(walk, &walk->scan, base - size, base) ||
        in_code_zone(walk, cog_peek(&walk->scan, base - WORD)))
        return;
    /* Right under the Stack VM's pages lies the call of an outer `interpret`, which made them and runs nothing. */
    walk->cursor = base - (walk->target.layout.has_loose_c_stack ? CALLEE_SAVED_COUNT * WORD : 0);
    walk->limit = -WORD;
    cog_host_repeat(walk, C_BASE_WORDS, scan_for_interpreter_call);
}

/* Where the return address of a call from `interpret` lies, or 0. It leaves that part of the C stack in walk->scan. */
COG_ROUTINE u64 cog_find_interpreter_call(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    walk->found = 0;
    if (walk->target.layout.has_loose_c_stack)
        cog_find_innermost_call(walk);
    if (!walk->found)
        cog_find_outermost_call(walk);
    if (!walk->found || !walk->target.layout.has_loose_c_stack)
        return walk->found;
    walk->stack.call_pc = cog_peek(&walk->scan, walk->found);
    /* Where there is no machine code, only a primitive is called through a pointer. */
    if (!walk->global[COG_CODE_LIMIT] && ends_indirect_call(cog_word(walk, walk->stack.call_pc - WORD)))
        walk->stack.flags |= COG_IN_PRIMITIVE;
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

/* Without DWARF, nothing says whether `interpret` wrote its state out for this call. */
COG_INLINE u64 cog_guess_fp_at_call(struct cog_walk *walk, u64 call)
{
    struct cog_place usual = walk->target.usual_fp_place;
    if (walk->global[COG_GC_MODE] | walk->global[COG_GC_PHASE])
        return 0;
    if (usual.kind == COG_PLACE_REGISTER && is_callee_saved(usual.reg)) {
        walk->stack.fp_register = usual.reg;
        walk->stack.saved_fp = cog_find_saved_fp(walk, call, cog_register(walk, usual.reg));
        if (walk->stack.saved_fp && walk->stack.saved_fp != walk->global[COG_FRAME_POINTER])
            return walk->stack.saved_fp;
        /* One that has been written out holds whatever the register does. */
        bool is_written_out = walk->stack.saved_fp;
        walk->stack.saved_fp = 0;
        if (is_written_out)
            return 0;
    }
    u64 found = cog_search_for_fp(walk);
    return found ? found : AMBIGUOUS;
}

/* With the pc in a function that `interpret` called, whose return address lies at `call`. 0 if `framePointer` is the
 * better answer, and AMBIGUOUS if there is none. */
COG_ROUTINE u64 cog_interpreter_fp_at_call(struct cog_walk *walk, u64 call)
{
    if (!walk)
        return 0;
    /* What it calls through a pointer is a primitive or machine code, and it writes its state out for both. */
    u64 return_pc = cog_peek(&walk->scan, call);
    if (ends_indirect_call(cog_word(walk, return_pc - WORD)))
        return 0;

    if (!walk->target.fp_range_count)
        return cog_guess_fp_at_call(walk, call);

    struct cog_place place = cog_fp_place(walk, return_pc - 1);
    bool is_clobbered = place.kind == COG_PLACE_REGISTER && !is_callee_saved(place.reg);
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
    if (place.reg != REG_SP && walk->target.layout.has_loose_c_stack)
        return 0;
    u64 own_frame = walk->global[COG_C_STACK_POINTER] - 2 * WORD;
    u64 fp = cog_value_at(walk, place, place.reg == REG_SP ? call + WORD : own_frame);
    return cog_runs_method(walk, fp) ? fp : 0;
}
