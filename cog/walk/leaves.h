/* Methods that run without a frame: primitives, and frameless methods that call a trampoline. */
#pragma once

#include "cog/walk/frames.h"

enum {
    TRAMPOLINE_PUSHES = 4
};

/* These change the active frame or Process as they run, so the innermost frame need not be their caller: evaluating,
 * performing, Semaphores and Processes, mutexes, unwinding, and objects as methods. */
COG_INLINE bool is_control_primitive(u64 number)
{
    return in_range(number, 80, 89) || number == 100 || number == 118 || number == 167 || in_range(number, 185, 190) ||
           in_range(number, 195, 210) || number == 218 || in_range(number, 221, 223) || number == 248 ||
           number == 568 || number == 578;
}

/* It leaves the method's header word in walk->method_header. */
COG_ROUTINE int cog_has_plain_primitive(struct cog_walk *walk, u64 method)
{
    if (!walk)
        return false;
    u64 header = walk->method_header = cog_method_header(walk, method);
    if (!method_has_primitive(header))
        return false;
    /* Both bytecode sets begin such a method with one opcode and the number. */
    u64 bytecodes = cog_word(walk, slot_address(method, method_literal_count(header) + 1));
    return bytecodes && !is_control_primitive(bytecodes >> 8 & 0xFFFF);
}

/* Drops what walk->item has gathered if there is no name. */
COG_INLINE void cog_emit_leaf(struct cog_walk *walk, u32 role, u32 slot)
{
    if (slot != NO_ITEM)
        cog_emit_with_class(walk, role, slot);
    walk->item = (struct cog_item){0};
}

COG_ROUTINE int cog_offer_entry_leaf(struct cog_walk *walk, u64 return_pc)
{
    if (!walk)
        return 0;
    walk->stack.entry_pc = return_pc;
    if (!cog_find_unit(walk, return_pc) || cog_unit_is_pic(walk) || !cog_returns_from_c(walk, return_pc) ||
        !cog_has_plain_primitive(walk, cog_follow(walk, walk->unit.header.method_object)))
        return 0;
    u32 slot = cog_find_unit_name(walk, COG_ROLE_ENTRY_LEAF);
    cog_note_position(walk, COG_AT_START, 0);
    cog_note_primitives_receiver(walk, walk->unit.header.method_header, true);
    cog_emit_leaf(walk, COG_ROLE_ENTRY_LEAF, slot);
    return 0;
}

COG_ROUTINE int cog_offer_new_method_leaf(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    u64 method = cog_follow(walk, walk->global[COG_NEW_METHOD]);
    walk->stack.primitive_function = walk->global[COG_PRIMITIVE_FUNCTION];
    if (header_format(walk->header) < FORMAT_COMPILED_CODE || !cog_has_plain_primitive(walk, method))
        return 0;
    u64 method_header = walk->method_header;
    u32 slot = cog_find_method_name(walk, COG_ROLE_NEW_METHOD_LEAF, method);
    cog_note_position(walk, COG_AT_START, 0);
    bool is_jitted = walk->top_sp && cog_read_unit(walk, cog_word(walk, slot_address(method, 0)));
    cog_note_primitives_receiver(walk, method_header, is_jitted);
    cog_emit_leaf(walk, COG_ROLE_NEW_METHOD_LEAF, slot);
    return 0;
}

/* Emits the code that called a trampoline, unless that is the method of the frame at walk->fp. `role` is for a method,
 * and the next role for a block. */
COG_ROUTINE int cog_emit_trampoline_caller(struct cog_walk *walk, u64 sp, u32 role)
{
    if (!walk || !walk->fp || walk->fp - sp >= cog_page_size(walk))
        return 0;
    u64 pc = 0;
    for (u64 i = 0; i < TRAMPOLINE_PUSHES && !pc && sp + i * WORD < walk->fp + FRAME_LOWEST; i++) {
        u64 word = cog_word(walk, sp + i * WORD);
        pc = returns_from_trampoline(walk, word) ? word : 0;
    }
    u64 field = cog_frame_word(walk, FRAME_METHOD) & ~(WORD - 1);
    if (!pc || (cog_read_unit(walk, field) && cog_unit_holds(&walk->unit, pc)))
        return 0;
    /* The abort call is a failed class check: the method was not the one meant. */
    if (!cog_find_unit(walk, pc) || pc - walk->unit.home <= cog_abort_end(walk))
        return 0;
    role += cog_unit_is_block(&walk->unit);
    u32 slot = cog_find_unit_name(walk, role);
    cog_note_position(walk, COG_AT_MACHINE_PC, pc - walk->unit.home);
    cog_note_class(walk, cog_find_class_sent_to(walk), COG_RECEIVER_IS_SURE);
    cog_emit_leaf(walk, role, slot);
    return 0;
}
