/* Finds the innermost frame while `interpret` runs, or calls C. It keeps its frame pointer in a local variable then,
 * and `framePointer` is stale unless it has just been written out. So it is with the instruction pointer. */
#pragma once

#include "cog/walk/frames.h"

enum {
    FP_RANGE_SEARCH_STEPS = 13,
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

/* A VM that got no table in the kernel has no ranges, though its build has. */
COG_INLINE u32 cog_end_of_ranges(const struct cog_walk *walk, enum cog_local local)
{
    return walk->target.fp_range_count ? walk->target.range_ends[local] : 0;
}

/* It leaves the number of the range in walk->cursor. */
COG_INLINE struct cog_fp_range cog_range_at(struct cog_walk *walk, enum cog_local local, u64 pc)
{
    walk->cursor = local ? cog_end_of_ranges(walk, local - 1) : 0;
    walk->limit = cog_end_of_ranges(walk, local);
    walk->found = pc - walk->target.interpret_start;
    if (walk->cursor >= walk->limit)
        return (struct cog_fp_range){0};
    cog_host_repeat(walk, FP_RANGE_SEARCH_STEPS, halve_fp_ranges);
    const struct cog_fp_range *range = cog_host_fp_range(walk, walk->cursor);
    return range ? *range : (struct cog_fp_range){0};
}

COG_INLINE struct cog_place cog_fp_place(struct cog_walk *walk, u64 pc)
{
    return cog_range_at(walk, COG_LOCAL_FP, pc).place;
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
    bool is_entering =
        walk->cursor == 0 && place.kind == COG_PLACE_UNKNOWN && cog_end_of_ranges(walk, COG_LOCAL_FP) > 1;
    if (is_entering)
        return walk->global[COG_FRAME_POINTER];
    bool is_guess = !cog_end_of_ranges(walk, COG_LOCAL_FP);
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
    /* Right under the base may lie the call of an outer `interpret`, which made the stack pages and runs nothing. */
    walk->cursor = base - (walk->target.layout.has_loose_c_stack ? CALLEE_SAVED_COUNT * WORD : WORD);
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
    walk->interpreter_call = walk->found;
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
    if (cog_is_collecting(walk))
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

    if (!cog_end_of_ranges(walk, COG_LOCAL_FP))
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

COG_INLINE bool cog_is_in_bytecodes(const struct cog_walk *walk, u64 address)
{
    return in_range(address, walk->bytecodes_start, walk->bytecodes_end);
}

/* The pointer may stand one byte before an instruction, since the interpreter moves it on before it reads. */
COG_INLINE bool cog_may_be_ip(const struct cog_walk *walk, u64 word)
{
    return cog_is_in_bytecodes(walk, word) || cog_is_in_bytecodes(walk, word + 1);
}

static long scan_for_saved_ip(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 word = cog_peek(&walk->scan, walk->scan.start + index * WORD);
    if (word != walk->found && cog_may_be_ip(walk, word))
        walk->found = walk->found ? AMBIGUOUS : word;
    return index * WORD < walk->scan.size && walk->found != AMBIGUOUS ? COG_AGAIN : COG_STOP;
}

/* The register is untouched, or some callee has pushed it. Another may hold a stale pointer, so all must agree. */
COG_INLINE u64 cog_find_saved_ip(struct cog_walk *walk, u64 live_value)
{
    u64 sp = walk->registers.value[REG_SP], call = walk->interpreter_call;
    if (sp == call)
        return live_value;
    if (call - sp > C_BASE_WORDS * WORD || !cog_window_fill(walk, &walk->scan, sp, call))
        return 0;
    walk->found = cog_may_be_ip(walk, live_value) ? live_value : 0;
    cog_host_repeat(walk, C_BASE_WORDS, scan_for_saved_ip);
    return walk->found == AMBIGUOUS ? 0 : walk->found;
}

/* What the place holds, or 0. The places of instruction pointers count from the stack pointer of `interpret`. */
COG_INLINE u64 cog_ip_at(struct cog_walk *walk, struct cog_place place, bool is_calling)
{
    if (place.kind == COG_PLACE_REGISTER)
        return is_calling ? cog_find_saved_ip(walk, cog_register(walk, place.reg)) : cog_register(walk, place.reg);
    if (place.kind != COG_PLACE_WRITTEN_OUT)
        return cog_value_at(walk, place, is_calling ? walk->interpreter_call + WORD : walk->registers.value[REG_SP]);
    /* Before machine code runs on top of a frame, the global gets a trampoline's address, and the frame the pointer. */
    u64 ip = walk->global[COG_INSTRUCTION_POINTER];
    return in_trampolines(walk, ip) ? cog_frame_word(walk, walk->target.layout.frame.saved_pc) : ip;
}

/* Where the innermost frame's method or block begins. */
COG_INLINE u64 cog_first_instruction(struct cog_walk *walk, u64 method)
{
    bool is_block = cog_frame_flags(walk) & INTERPRETER_FRAME_IS_BLOCK;
    u64 start = is_block ? cog_word(walk, slot_address(cog_stacked_receiver(walk), CLOSURE_CODE)) : 0;
    return is_small_integer(start) ? slot_address(method, 0) + (start >> 3) - 1 : walk->bytecodes_start;
}

/* The address of a byte of the instruction that the innermost frame runs, or 0 if that is not sure. The frame's
 * compiled code lies at `method`, and has `size` bytes with its header. The pc is in `interpret`, or
 * cog_find_interpreter_call() has found a call. */
COG_ROUTINE u64 cog_interpreter_ip(struct cog_walk *walk, u64 method, u64 size)
{
    if (!walk)
        return 0;
    u64 header = cog_word(walk, slot_address(method, 0));
    if (!is_small_integer(header))
        header = cog_word(walk, header + walk->target.layout.method.header);
    walk->bytecodes_start = slot_address(method, 1 + method_literal_count(header));
    walk->bytecodes_end = method + size;

    bool is_calling = !in_interpreter(walk, walk->registers.value[REG_PC]);
    u64 pc = is_calling ? cog_word(walk, walk->interpreter_call) - 1 : walk->registers.value[REG_PC];
    u64 caller_ip = cog_frame_word(walk, FRAME_CALLER_PC);
    struct cog_fp_range range = cog_range_at(walk, COG_NEXT_IP, pc);
    u64 held = cog_ip_at(walk, range.place, is_calling), next = held - range.excess;
    /* A return takes up its caller's pointer before it leaves the frame. */
    if (cog_is_in_bytecodes(walk, next) && held != caller_ip)
        return next;

    range = cog_range_at(walk, COG_RUNNING_IP, pc);
    held = cog_ip_at(walk, range.place, is_calling);
    u64 running = held - range.excess, first = cog_first_instruction(walk, method);
    /* A primitive has made this frame, and has left the pointer one byte before its code. */
    if ((held + 1 == first || running + 1 == first) && cog_is_in_bytecodes(walk, first))
        return first;
    if (cog_is_in_bytecodes(walk, running))
        return running;
    if (cog_is_in_bytecodes(walk, next))
        return next;
    /* A send builds the new frame before it points into its code. */
    bool is_new = held && held == caller_ip && !(cog_frame_flags(walk) & INTERPRETER_FRAME_IS_BLOCK);
    return is_new ? walk->bytecodes_start : 0;
}
