/* Identifies a Smalltalk Process. */
#pragma once

#include "cog/walk/memos.h"

COG_ROUTINE u64 cog_active_process(struct cog_walk *walk)
{
    if (!walk)
        return 0;
    u64 special = walk->global[COG_SPECIAL_OBJECTS];
    struct cog_memo *memo = cog_memo_for(walk, special);
    if (memo->key == (special ^ walk->old_epoch))
        return cog_slot(walk, memo->value, SCHEDULER_ACTIVE_PROCESS);

    u64 scheduler = cog_slot(walk, cog_slot(walk, special, SPECIAL_SCHEDULER), BINDING_VALUE);
    if (scheduler >= walk->global[COG_OLD_SPACE_START])
        *memo = (struct cog_memo){.key = special ^ walk->old_epoch, .value = scheduler};
    return cog_slot(walk, scheduler, SCHEDULER_ACTIVE_PROCESS);
}

/* The slot for the text at `field`, or NO_ITEM. */
COG_INLINE u32 cog_find_process_name(struct cog_walk *walk, u64 field)
{
    const volatile struct cog_caches *caches = walk->code_epoch ? cog_host_caches(walk) : 0;
    const struct cog_memo *memo = caches ? cog_recall_code(walk, caches, field) : 0;
    if (memo)
        return memo->slot;
    u64 name = cog_follow(walk, field);
    if (!name || !header_is_text(walk->header))
        return NO_ITEM;
    walk->previous_start = field;
    walk->previous_size = 0;
    walk->previous_item = cog_find_name(walk, name, header_identity(walk->header) << 1, COG_NAME_PROCESS);
    cog_remember_code(walk, field, name);
    return walk->previous_item;
}

/* For the Process whose header cog_follow() has just read. */
COG_ROUTINE int cog_emit_process(struct cog_walk *walk, u64 process)
{
    if (!walk || !cog_has_slot(walk, PROCESS_PRIORITY))
        return 0;
    u64 name_slot = walk->target.process_name_slot;
    bool has_name = name_slot > PROCESS_PRIORITY && cog_has_slot(walk, name_slot);
    walk->stack.process_hash = header_hash(walk->header);
    u64 priority_at = slot_address(process, PROCESS_PRIORITY), name_at = slot_address(process, name_slot);
    cog_window_fill(walk, &walk->scan, priority_at, (has_name ? name_at : priority_at) + WORD);
    u64 priority = cog_peek(&walk->scan, priority_at), name = has_name ? cog_peek(&walk->scan, name_at) : 0;
    walk->stack.priority = is_small_integer(priority) ? cog_at_most(priority >> 3, 255) : 0;

    u32 slot = name == walk->global[COG_NIL] || !is_pointer(name) ? NO_ITEM : cog_find_process_name(walk, name);
    if (slot != NO_ITEM)
        cog_emit(walk, COG_ROLE_PROCESS, slot);
    return 0;
}
