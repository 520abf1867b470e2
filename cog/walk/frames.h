/* Walks from a frame or a context to the Process's first context, across stack pages and the heap. */
#pragma once

#include "cog/walk/details.h"
#include "cog/walk/memos.h"

enum {
    MAX_WALK_STEPS = 2 * COG_MAX_DEPTH + 4, /* each page adds a step for its married context */
    MAX_FRAME_BYTES = 1024,
    WARMED_DEPTH = 128, /* what lies deeper is mostly recursion */
    NOT_CODE = NO_ITEM - 1,
};

/* The zeros that a failed read leaves pass no check, and say nothing of the VM. */
COG_INLINE long cog_end_walk(struct cog_walk *walk, enum cog_end end)
{
    walk->stack.end = end >= COG_END_FIRST_INCOMPLETE && walk->read_errors ? COG_END_UNREADABLE : end;
    return COG_STOP;
}

/* Reads the record of the stack page that holds `address`, and copies the page from there up, or from
 * walk->top_sp. */
COG_ROUTINE int cog_enter_page(struct cog_walk *walk, u64 address)
{
    if (!walk || !is_pointer(address) || !in_stack_zone(walk, address))
        return false;
    u64 page_size = cog_page_size(walk);
    if (page_size == 0)
        return false;
    u64 index = (address - 1 - walk->global[COG_STACK_ZONE_START]) / page_size;
    walk->page_record = walk->global[COG_PAGES] + index * STACK_PAGE_RECORD_SIZE;
    walk->read_errors = 0;
    cog_host_read(walk, &walk->page, sizeof walk->page, walk->page_record);
    if (walk->pc_place == COG_PC_AT_PAGE_HEAD)
        walk->top_sp = address == walk->page.head_fp ? walk->page.head_sp : 0;
    u64 start = address + FRAME_LOWEST_READ;
    start = is_pointer(walk->top_sp) && start - walk->top_sp < MAX_FRAME_BYTES ? walk->top_sp : start;
    if (walk->page.base_address - address >= page_size ||
        !cog_window_fill(walk, &walk->frames, start, walk->page.base_address + WORD)) {
        walk->has_missed_page |= walk->read_errors != 0;
        return false;
    }
    if (walk->code_epoch && walk->depth < WARMED_DEPTH)
        cog_warm_memos(walk, address);
    return true;
}

COG_INLINE void cog_leave_page(struct cog_walk *walk)
{
    u64 caller_at =
        walk->target.layout.has_caller_in_base_frame ? walk->page.base_fp + FRAME_CALLER_PC : walk->page.base_address;
    walk->fp = 0;
    walk->context =
        cog_window_has(&walk->frames, caller_at) ? cog_peek(&walk->frames, caller_at) : cog_word(walk, caller_at);
}

/* Frames lie in order within a page, so a cycle cannot pass. */
COG_INLINE bool cog_go_to_caller(struct cog_walk *walk)
{
    u64 caller = cog_frame_word(walk, 0);
    walk->return_pc = cog_frame_word(walk, FRAME_CALLER_PC);
    if (!caller) {
        cog_leave_page(walk);
        return true;
    }
    if (caller <= walk->fp || caller >= walk->page.base_address || !is_pointer(caller))
        return false;
    walk->fp = caller;
    return cog_window_has(&walk->frames, caller + FRAME_CALLER_PC) || cog_enter_page(walk, caller);
}

COG_INLINE void cog_count_frame(struct cog_walk *walk, u32 role, u32 slot, bool interpreted)
{
    cog_emit_with_class(walk, slot == NO_ITEM ? COG_ROLE_UNNAMED : role, slot == NO_ITEM ? 0 : slot);
    if (walk->depth++ == 0 && interpreted)
        walk->stack.flags |= COG_TOP_INTERPRETED;
}

COG_INLINE u64 bytecode_method_size(const struct cog_walk *walk, u64 field, u64 method)
{
    /* The collector and become: update a frame's method and its pc at different times. */
    bool is_moving = method != field || walk->global[COG_GC_MODE];
    return is_moving || header_slots(walk->header) == OVERFLOW_SLOTS ? ANY_SIZE
                                                                     : WORD * (header_slots(walk->header) + 1);
}

/* For a frame whose method has to be read. */
COG_ROUTINE int cog_name_unknown_code(struct cog_walk *walk, u32 role, u64 field)
{
    if (!walk)
        return false;
    if (is_machine_frame(walk, field)) {
        if (!cog_read_unit(walk, field) ||
            !returns_into(walk, walk->return_pc, walk->unit.home, walk->unit.header.block_size))
            return false;
        walk->previous_start = walk->unit.home;
        walk->previous_size = walk->unit.header.block_size;
        walk->previous_item = cog_find_unit_name(walk, role);
        cog_remember_code(walk, field, walk->unit.header.method_object);
        return true;
    }
    u64 method = cog_follow(walk, field);
    walk->previous_start = method;
    walk->previous_size = bytecode_method_size(walk, field, method);
    if (header_format(walk->header) < FORMAT_COMPILED_CODE ||
        !returns_into(walk, walk->return_pc, method, walk->previous_size))
        return false;
    walk->previous_item = cog_find_method_name(walk, role, method);
    cog_remember_code(walk, field, method);
    return true;
}

COG_ROUTINE int cog_emit_frame(struct cog_walk *walk)
{
    if (!walk)
        return false;
    u64 field = cog_frame_word(walk, FRAME_METHOD);
    bool interpreted = !is_machine_frame(walk, field);
    u32 role = frame_role(walk, field, cog_frame_flags(walk));
    field = frame_code(walk, field);

    bool wants_copy = cog_wants_copy(walk, role);
    bool is_recursion =
        field == walk->previous_field && walk->previous_item != NO_ITEM && walk->previous_has_copy >= wants_copy;
    const volatile struct cog_caches *caches = is_recursion || !walk->code_epoch ? 0 : cog_host_caches(walk);
    const struct cog_memo *memo = caches ? cog_recall_code(walk, caches, field) : 0;
    if (memo && (memo->value & NAME_HAS_COPY) >= wants_copy) {
        walk->previous_start = field - memo->home_offset;
        walk->previous_size = memo->size;
        walk->previous_item = memo->slot;
        walk->previous_has_copy = memo->value & NAME_HAS_COPY;
    } else if (!is_recursion) {
        if (!cog_name_unknown_code(walk, role, field))
            return false;
        walk->previous_has_copy = walk->name_entry & NAME_HAS_COPY;
    }
    if (!returns_into(walk, walk->return_pc, walk->previous_start, walk->previous_size))
        return false;
    walk->previous_field = field;
    cog_note_frame(walk, role);
    walk->pc_place = COG_PC_NOWHERE;
    walk->top_sp = 0;
    walk->has_innermost_method = true;
    cog_count_frame(walk, role, walk->previous_item, interpreted);
    return true;
}

/* A context can outlive its frame, and another frame can take the place. The frame must point back. */
COG_INLINE bool cog_enter_spouse(struct cog_walk *walk, u64 context, u64 fp)
{
    walk->fp = fp;
    walk->return_pc = walk->top_sp = 0;
    walk->pc_place = COG_PC_AT_PAGE_HEAD;
    if (!cog_enter_page(walk, fp) || !walk->page.base_fp || fp < walk->page.head_fp)
        return false;
    u64 field = cog_frame_word(walk, FRAME_METHOD), spouse = cog_frame_word(walk, walk->target.layout.frame.context);
    bool has_context = is_machine_frame(walk, field) ? field & MACHINE_FRAME_HAS_CONTEXT
                                                     : cog_frame_flags(walk) & INTERPRETER_FRAME_HAS_CONTEXT;
    return has_context && (spouse == context || cog_follow(walk, spouse) == context);
}

COG_INLINE bool cog_is_full(const struct cog_walk *walk)
{
    return walk->depth >= COG_MAX_DEPTH || cog_items_full(walk);
}

COG_ROUTINE int cog_is_in_register(struct cog_walk *walk, u64 value)
{
    for (u32 i = 0; walk && i < REG_PC; i++) {
        if (walk->registers.value[i] == value)
            return true;
    }
    return false;
}

/* The scavenger puts a copy's address in the first slot, the sender's, just before the header says so. */
COG_INLINE bool cog_may_be_half_forwarded(struct cog_walk *walk, u64 context)
{
    return cog_is_collecting(walk) && context < walk->global[COG_OLD_SPACE_START] &&
           cog_is_in_register(walk, context) && cog_is_in_register(walk, walk->context_slots.sender) &&
           cog_word(walk, slot_address(walk->context_slots.sender, CONTEXT_METHOD)) == walk->context_slots.method;
}

/* The slot that names a context's method, or NO_ITEM; NOT_CODE if it has none. */
COG_INLINE u32 cog_find_contexts_name(struct cog_walk *walk, u32 role, u64 field)
{
    const volatile struct cog_caches *caches =
        walk->code_epoch && !is_machine_frame(walk, field) ? cog_host_caches(walk) : 0;
    const struct cog_memo *memo = caches ? cog_recall_code(walk, caches, field) : 0;
    if (memo && (memo->value & NAME_HAS_COPY) >= cog_wants_copy(walk, role))
        return memo->slot;
    u64 method = cog_follow(walk, field);
    if (header_format(walk->header) < FORMAT_COMPILED_CODE)
        return NOT_CODE;
    walk->previous_start = method;
    walk->previous_size = bytecode_method_size(walk, field, method);
    walk->previous_item = cog_find_method_name(walk, role, method);
    cog_remember_code(walk, field, method);
    return walk->previous_item;
}

/* For walk->context_slots. A pc in machine code means something only while the method is jitted. */
COG_INLINE bool cog_emit_context(struct cog_walk *walk)
{
    const struct spur_context *slots = &walk->context_slots;
    u32 role = slots->closure == walk->global[COG_NIL] ? COG_ROLE_FRAME : COG_ROLE_BLOCK;
    bool wants_pc = role == COG_ROLE_BLOCK || walk->wants_lines || !walk->has_innermost_method;
    bool is_in_machine_code = wants_pc && is_small_integer(slots->pc) && (s64)slots->pc < 0 &&
                              cog_read_unit(walk, cog_word(walk, slot_address(slots->method, 0))) &&
                              walk->unit.header.method_object == slots->method && !cog_unit_is_pic(walk);
    u32 slot = is_in_machine_code ? cog_find_unit_name(walk, role) : cog_find_contexts_name(walk, role, slots->method);
    if (slot == NOT_CODE)
        return false;
    if (is_in_machine_code)
        cog_note_position(walk, COG_AT_MACHINE_CALL, machine_offset_in_context(slots->pc));
    else if (is_small_integer(slots->pc))
        cog_note_position(walk, COG_AFTER_BYTECODE, slots->pc >> 3);
    if (!cog_has_position(walk) && role == COG_ROLE_BLOCK)
        cog_note_closure(walk, slots->closure);
    cog_note_receiver(walk, slots->receiver, COG_RECEIVER_IS_SURE);
    walk->previous_field = 0; /* this name may have taken that one's slot */
    walk->has_innermost_method = true;
    cog_count_frame(walk, role, slot, false);
    return true;
}

COG_ROUTINE int cog_step_context(struct cog_walk *walk)
{
    if (!walk)
        return COG_STOP;
    struct spur_context *slots = &walk->context_slots;
    u64 context = walk->context, nil = walk->global[COG_NIL];
    if (context == nil)
        return cog_end_walk(walk, COG_END_COMPLETE);
    if (!is_pointer(context) || !cog_host_read(walk, slots, sizeof *slots, context))
        return cog_end_walk(walk, COG_END_BAD_CONTEXT);
    if (header_class_index(slots->header) == CLASS_INDEX_FORWARDER) {
        walk->context = slots->sender;
        return COG_AGAIN;
    }
    if (header_class_index(slots->header) != CLASS_INDEX_CONTEXT || cog_may_be_half_forwarded(walk, context))
        return cog_end_walk(walk, COG_END_BAD_CONTEXT);
    if (is_small_integer(slots->sender))
        return cog_enter_spouse(walk, context, slots->sender - 1) ? COG_AGAIN : cog_end_walk(walk, COG_END_RETURNED);
    if (slots->pc == nil)
        return cog_end_walk(walk, COG_END_RETURNED);
    if (cog_is_full(walk))
        return cog_end_walk(walk, COG_END_TRUNCATED);

    if (!cog_emit_context(walk))
        return cog_end_walk(walk, COG_END_BAD_CONTEXT);
    walk->context = slots->sender;
    return COG_AGAIN;
}

static long walk_step(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    /* The walk has survived the earlier steps' failed reads, unless one was of where it goes on. */
    walk->read_errors = walk->fp || walk->context ? 0 : walk->read_errors;
    if (!walk->fp)
        return cog_step_context(walk) ? COG_STOP : COG_AGAIN;
    if (cog_is_full(walk))
        return cog_end_walk(walk, COG_END_TRUNCATED);
    if (!cog_emit_frame(walk))
        return cog_end_walk(walk, COG_END_BAD_FRAME);
    walk->read_errors = 0;
    if (!cog_go_to_caller(walk))
        return cog_end_walk(walk, COG_END_BAD_FRAME);
    if (walk->fp && walk->code_epoch)
        cog_recall_frames(walk);
    return COG_AGAIN;
}

/* From walk->fp, whose page has been entered, or if that is 0 from walk->context. */
COG_INLINE void cog_walk_frames(struct cog_walk *walk)
{
    walk->stack.end = COG_END_BAD_CONTEXT;
    walk->previous_field = 0;
    walk->previous_item = NO_ITEM;
    cog_host_repeat(walk, MAX_WALK_STEPS, walk_step);
}
