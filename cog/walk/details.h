/* Finds where in its method a frame or a context stands, and its receiver. Each routine adds to walk->item. */
#pragma once

#include "cog/walk/classes.h"
#include "cog/walk/code.h"
#include "cog/walk/frame.h"

enum {
    /* A frameless method's arguments and spilled values, and a trampoline's own return address. */
    WORDS_ABOVE_FRAME = 12
};

/* A word from the top of the stack, where what runs without a frame has its return address; 0 from `end` on. */
COG_INLINE u64 cog_top_word(const struct cog_walk *walk, u64 index, u64 end)
{
    u64 address = walk->top_sp + index * WORD;
    return address < end ? cog_peek(&walk->frames, address) : 0;
}

/* For the frame that was named last. A trampoline stands for an interpreter frame's pc while machine code runs. */
COG_INLINE bool cog_is_frames_pc(const struct cog_walk *walk, u64 pc, bool is_machine)
{
    return pc - walk->previous_start < cog_at_most(walk->previous_size, 0xFFFF) ||
           (!is_machine && in_trampolines(walk, pc));
}

/* The pc of the frame at walk->fp, if no callee's frame has it; or 0. */
COG_ROUTINE u64 cog_find_waiting_pc(struct cog_walk *walk, int is_machine)
{
    if (!walk)
        return 0;
    if (walk->pc_place == COG_PC_AT_PAGE_HEAD)
        return cog_top_word(walk, 0, walk->fp);
    if (walk->pc_place != COG_PC_ON_STACK && walk->pc_place != COG_PC_ON_STACK_OR_SAVED)
        return 0;
    u64 end = walk->fp + frame_receiver_offset(walk, cog_frame_word(walk, FRAME_METHOD));
    for (u64 i = 0; i < WORDS_ABOVE_FRAME; i++) {
        u64 word = cog_top_word(walk, i, end);
        if (cog_is_frames_pc(walk, word, is_machine))
            return word;
    }
    if (walk->pc_place == COG_PC_ON_STACK_OR_SAVED)
        return walk->global[COG_INSTRUCTION_POINTER];
    /* Machine code has just returned to this frame, so its pc is still saved. */
    if (!is_machine)
        return walk->global[COG_CODE_BASE];
    /* A prologue holds its return address in a register while it pushes the arguments under it. */
    return walk->depth ? walk->registers.value[REG_TEMPORARY] : 0;
}

/* Where the pc is not known, an embedded block still is. */
COG_INLINE void cog_note_closure(struct cog_walk *walk, u64 closure)
{
    closure = cog_follow(walk, closure);
    if (header_class_index(walk->header) != CLASS_INDEX_EMBEDDED_CLOSURE)
        return;
    u64 start = cog_word(walk, slot_address(closure, CLOSURE_CODE));
    if (is_small_integer(start))
        cog_note_position(walk, COG_IN_BYTECODE_BLOCK, start >> 3);
}

COG_INLINE void cog_note_machine_position(struct cog_walk *walk, u32 role, u64 code)
{
    bool is_running = walk->pc_place == COG_PC_IN_PROCESSOR;
    u64 pc = is_running ? walk->registers.value[REG_PC] : walk->return_pc ?: cog_find_waiting_pc(walk, true);
    /* The innermost frame may have called the run-time, from a place that the method's map does not list. */
    bool is_in_call = !is_running && !walk->depth && !walk->return_pc && walk->pc_place != COG_PC_AT_PAGE_HEAD;
    if (cog_is_frames_pc(walk, pc, true))
        cog_note_position(walk, is_running || is_in_call ? COG_AT_MACHINE_PC : COG_AT_MACHINE_CALL,
                          pc - is_in_call - walk->previous_start);
    else if (role == COG_ROLE_BLOCK && code != walk->previous_start)
        cog_note_position(walk, COG_IN_MACHINE_BLOCK, code - walk->previous_start);
}

/* While a method moves, a pc may still point into its old place, `code`. */
COG_INLINE void cog_note_bytecode_position(struct cog_walk *walk, u32 role, u64 code)
{
    bool is_running = walk->pc_place == COG_PC_IN_INTERPRETER;
    u64 pc = is_running ? walk->interpreter_ip : walk->return_pc ?: cog_find_waiting_pc(walk, false);
    if (in_trampolines(walk, pc))
        pc = cog_frame_word(walk, walk->target.layout.frame.saved_pc);
    u64 offset = pc - (pc - code < pc - walk->previous_start ? code : walk->previous_start);
    if (offset >= WORD && offset < walk->previous_size)
        cog_note_position(walk, is_running ? COG_AT_BYTECODE : COG_AFTER_BYTECODE, pc_at_offset(offset) + !is_running);
    if (!cog_has_position(walk) && role == COG_ROLE_BLOCK)
        cog_note_closure(walk, cog_stacked_receiver(walk));
}

/* Where a closure of `code` keeps `self`, or 0 if it is none. `index` is its class's. */
COG_INLINE u64 cog_self_in_closure(struct cog_walk *walk, u64 closure, u32 index, u64 code, bool may_be_embedded)
{
    if (index == CLASS_INDEX_FULL_CLOSURE && cog_word(walk, slot_address(closure, CLOSURE_CODE)) == code)
        return slot_address(closure, FULL_CLOSURE_RECEIVER);
    u64 home =
        index == CLASS_INDEX_EMBEDDED_CLOSURE && may_be_embedded ? cog_slot(walk, closure, CLOSURE_OUTER_CONTEXT) : 0;
    return home && cog_word(walk, slot_address(home, CONTEXT_METHOD)) == code ? slot_address(home, CONTEXT_RECEIVER)
                                                                              : 0;
}

/* For walk->unit, in which the processor stands. A block is entered with its closure in the receiver's
 * register, and takes `self` from there. */
COG_ROUTINE int cog_note_register(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    u64 method = walk->unit.header.method_object;
    u64 value = walk->registers.value[REG_RECEIVER], index = cog_class_index_of(walk, value);
    u64 self_at = cog_self_in_closure(walk, value, index, method, cog_unit_is_block(&walk->unit));
    if (self_at)
        cog_note_receiver(walk, cog_word(walk, self_at), COG_RECEIVER_IS_SURE);
    else
        cog_note_class(walk, index, COG_RECEIVER_IN_REGISTER);
    return 0;
}

/* Whether an interpreter frame's receiver is the one that its caller pushed, or that of the closure that it pushed. */
COG_INLINE bool cog_has_stacked_receiver(struct cog_walk *walk, u32 role, u64 code, u64 receiver)
{
    u64 stacked = cog_stacked_receiver(walk);
    if (role != COG_ROLE_BLOCK && stacked == receiver)
        return true;
    u64 self_at = cog_self_in_closure(walk, stacked, cog_class_index_of(walk, stacked), code, role == COG_ROLE_BLOCK);
    return self_at && cog_word(walk, self_at) == receiver;
}

/* A frame gets its receiver last, and until then the slot may hold that of an older one. */
COG_INLINE void cog_note_frames_receiver(struct cog_walk *walk, u32 role, u64 field)
{
    u64 offset = frame_receiver_offset(walk, field), receiver = cog_frame_word(walk, offset);
    bool is_filled =
        walk->return_pc || walk->pc_place == COG_PC_AT_PAGE_HEAD || (walk->top_sp && walk->top_sp <= walk->fp + offset);
    if (is_filled || (!is_machine_frame(walk, field) && cog_has_stacked_receiver(walk, role, field, receiver)))
        cog_note_receiver(walk, receiver, COG_RECEIVER_IS_SURE);
    else if (walk->pc_place == COG_PC_IN_PROCESSOR)
        cog_note_register(walk);
}

/* For the frame at walk->fp, which has just been named. */
COG_ROUTINE int cog_note_frame(struct cog_walk *walk, u32 role)
{
    if (!walk)
        return 0;
    u64 field = cog_frame_word(walk, FRAME_METHOD);
    if (is_machine_frame(walk, field))
        cog_note_machine_position(walk, role, frame_code(walk, field));
    else
        cog_note_bytecode_position(walk, role, field);
    cog_note_frames_receiver(walk, role, field);
    return 0;
}

/* A context that was a machine-code frame keeps its pc as two negative offsets: from its home to its embedded block,
 * in words, and from there on. */
COG_INLINE u64 machine_offset_in_context(u64 pc)
{
    s64 offsets = (s64)pc >> 3, block = offsets >> 16;
    return (block < -1 ? -block * WORD : 0) - (s16)offsets;
}

/* The class index that the linked send which returns to `return_pc` found, if it called walk->unit's class check. */
COG_INLINE u32 cog_class_sent_to(struct cog_walk *walk, u64 return_pc)
{
    struct __attribute__((packed)) {
        u32 class_index;
        u8 opcode;
        s32 distance;
    } send;
    if (!in_method_zone(walk, return_pc) || !cog_host_read(walk, &send, sizeof send, inline_cache_address(return_pc)))
        return 0;
    u64 target = call_target((u64)send.distance << 32 | (u64)send.opcode << 24, return_pc);
    return target == walk->unit.home + cog_abort_end(walk) && send.class_index <= COG_CLASS_INDEX_MASK
               ? send.class_index
               : 0;
}

/* For walk->unit, which runs without a frame: its receiver's class by its caller's inline cache, or 0. */
COG_ROUTINE u32 cog_find_class_sent_to(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    u64 return_pc = 0, end = walk->fp ? walk->fp + FRAME_LOWEST : walk->page.base_address;
    for (u64 i = 0; i < WORDS_ABOVE_FRAME && !return_pc; i++) {
        u64 word = cog_top_word(walk, i, end);
        return_pc = in_code_zone(walk, word) && !cog_unit_holds(&walk->unit, word) ? word : 0;
    }
    if (!return_pc && walk->pc_place == COG_PC_ON_STACK_OR_SAVED)
        return_pc = walk->global[COG_INSTRUCTION_POINTER];
    return cog_class_sent_to(walk, return_pc);
}

/* A fast primitive's method leaves it on the stack, and any other has moved it to `instructionPointer`. */
COG_INLINE bool cog_is_return_address(struct cog_walk *walk, u64 address)
{
    if (walk->stack.flags & COG_IN_FAST_PRIMITIVE)
        return address == walk->top_sp;
    u64 word = cog_word(walk, address);
    return in_code_zone(walk, word) && word == walk->global[COG_INSTRUCTION_POINTER];
}

/* For a method whose primitive runs in C; `is_jitted` if walk->unit is its machine code. A primitive ends by putting
 * its result in the receiver's place, and popping the arguments. Until it pops, the address to which machine code will
 * return still lies just under them. */
COG_ROUTINE int cog_note_primitives_receiver(struct cog_walk *walk, u64 method_header, int is_jitted)
{
    if (!walk)
        return 0;
    u32 index = is_jitted ? cog_find_class_sent_to(walk) : 0;
    cog_note_class(walk, index, COG_RECEIVER_IS_SURE);
    if (index)
        return 0;
    u64 sp = walk->global[COG_STACK_POINTER], arguments = method_argument_count(method_header);
    bool has_not_popped = is_jitted && arguments && cog_is_return_address(walk, sp - WORD);
    cog_note_receiver(walk, cog_word(walk, sp + arguments * WORD),
                      has_not_popped ? COG_RECEIVER_IS_SURE : COG_RECEIVER_ON_STACK);
    return 0;
}

/* For walk->unit, in which the processor stands without a frame. On the way out, the frame that it had is still there,
 * just under the stack pointer, where not even a signal handler writes. */
COG_ROUTINE int cog_note_running_receiver(struct cog_walk *walk, int is_at_return)
{
    if (!walk)
        return 0;
    u64 stack_check = cog_method_stack_check_offset(walk->unit.flags), words[3];
    bool has_had_frame = stack_check && walk->registers.value[REG_PC] >= walk->unit.address + stack_check;
    u64 old_fp = walk->registers.value[REG_SP] - (is_at_return ? WORD : 0);
    if (has_had_frame && cog_host_read(walk, words, sizeof words, old_fp + MACHINE_FRAME_RECEIVER) &&
        (words[2] & ~(WORD - 1)) == walk->unit.address) {
        cog_note_receiver(walk, words[0], COG_RECEIVER_IS_SURE);
        return 0;
    }
    u32 index = cog_find_class_sent_to(walk);
    if (index)
        cog_note_class(walk, index, COG_RECEIVER_IS_SURE);
    else
        cog_note_register(walk);
    return 0;
}
