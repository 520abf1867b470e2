/* Names a frame without reading its method, from what an earlier walk read. Only while there is a code epoch. */
#pragma once

#include "cog/walk/frame.h"
#include "cog/walk/names.h"

/* A `struct cog_item`, as a little-endian processor sees it. */
typedef u64 __attribute__((may_alias)) cog_item_word;

/* Bytecode methods do not move with the machine code, and a young method's name lasts until the next scavenge. */
COG_INLINE u64 cog_memo_key(const struct cog_walk *walk, u64 code, bool is_young)
{
    return code ^ (is_machine_frame(walk, code) ? walk->code_epoch : walk->old_epoch) ^
           (is_young ? walk->young_epoch : 0);
}

/* A memo holds only so long as its name is still in its slot. */
COG_INLINE const struct cog_memo *cog_recall_code(struct cog_walk *walk, const volatile struct cog_caches *caches,
                                                  u64 code)
{
    const struct cog_memo *memo = cog_memo_for(walk, code);
    bool holds = memo->key == cog_memo_key(walk, code, memo->is_young) &&
                 caches->names[memo->slot % COG_NAME_SLOTS] == memo->value;
    return holds ? memo : 0;
}

/* For the frame that has just been named. */
COG_INLINE void cog_remember_code(struct cog_walk *walk, u64 code, u64 method)
{
    if (!walk->makes_memos || walk->previous_size == ANY_SIZE || walk->previous_item == NO_ITEM)
        return;
    bool is_young = method < walk->global[COG_OLD_SPACE_START];
    *cog_memo_for(walk, code) = (struct cog_memo){
        .key = cog_memo_key(walk, code, is_young),
        .value = walk->name_entry,
        .slot = walk->previous_item,
        .home_offset = code - walk->previous_start,
        .size = walk->previous_size,
        .is_young = is_young,
    };
}

/* The position of a frame that has a memo, as an item has it; or 0 if it is not the plain case. */
COG_INLINE u64 cog_recall_position(const struct cog_walk *walk, const struct frame_words *frame,
                                   const struct cog_memo *memo, u64 return_pc)
{
    u64 start = frame_code(walk, frame->method) - memo->home_offset;
    bool is_machine = is_machine_frame(walk, frame->method);
    if (!is_machine && in_trampolines(walk, return_pc))
        return_pc = frame->below_method[frame_word_index(walk->target.layout.frame.saved_pc)];
    u64 offset = return_pc - start;
    if (offset >= memo->size)
        return 0;
    return is_machine ? (u64)COG_AT_MACHINE_CALL << COG_POSITION_SHIFT << 32 | offset << 16
                      : (u64)COG_AFTER_BYTECODE << COG_POSITION_SHIFT << 32 | (pc_at_offset(offset) + 1) << 16;
}

COG_INLINE const struct frame_words *cog_frame_at(const struct cog_walk *walk, u64 fp)
{
    return (const void *)&walk->frames.words[(fp + FRAME_LOWEST_READ - walk->frames.start) / WORD % COG_WINDOW_WORDS];
}

/* Loads the memos of the frames in the window, from `fp` outwards. At a low rate they have left the processor's caches.
 * BPF cannot prefetch, but in so short a loop the misses of several turns overlap. */
COG_ROUTINE int cog_warm_memos(struct cog_walk *walk, u64 fp)
{
    const volatile struct cog_caches *caches = walk ? cog_host_caches(walk) : 0;
    for (u32 count = 0; caches && count < COG_RUN_FRAMES && cog_window_has(&walk->frames, fp); count++) {
        const struct frame_words *frame = cog_frame_at(walk, fp);
        const volatile struct cog_memo *memo = cog_memo_for(walk, frame->method & ~(WORD - 1));
        (void)memo->key;
        (void)caches->names[memo->slot % COG_NAME_SLOTS];
        fp = frame->caller;
    }
    return 0;
}

/* Most frames have a memo, and a caller in the window. This takes a run of them with its state in registers, since in
 * the kernel a call costs more than such a frame. It stops before any other frame, and returns how many it took. */
COG_ROUTINE u32 cog_recall_names(struct cog_walk *walk)
{
    const volatile struct cog_caches *caches = walk ? cog_host_caches(walk) : 0;
    if (!caches)
        return 0;
    cog_item_word *items = cog_item_at(walk, walk->stack.item_bytes);
    u64 fp = walk->fp, return_pc = walk->return_pc, count = 0;
    for (; count < COG_RUN_FRAMES; count++) {
        const struct frame_words *frame = cog_frame_at(walk, fp);
        u64 caller = frame->caller;
        if (caller <= fp || caller % WORD || !cog_window_has(&walk->frames, caller + FRAME_CALLER_PC))
            break;
        const struct cog_memo *memo = cog_recall_code(walk, caches, frame_code(walk, frame->method));
        u64 role =
            frame_role(walk, frame->method, frame->below_method[frame_word_index(walk->target.layout.frame.flags)]);
        if (!memo || (role | walk->wants_lines) & ~memo->value & NAME_HAS_COPY)
            break;
        u64 position = cog_recall_position(walk, frame, memo, return_pc);
        if (!position)
            break;
        items[count] = position | role << COG_ITEM_ROLE_SHIFT | memo->slot;
        walk->run[count].fp = fp;
        walk->run[count].receiver = frame->below_method[frame_word_index(frame_receiver_offset(walk, frame->method))];
        fp = caller;
        return_pc = frame->caller_pc;
    }
    return count;
}

/* The receivers have a loop of their own: a read waits for all before it, and the memos' cache misses should overlap.
 */
COG_ROUTINE int cog_recall_frames(struct cog_walk *walk)
{
    if (!walk || walk->depth > COG_MAX_DEPTH - COG_RUN_FRAMES ||
        walk->stack.item_bytes - walk->detail_bytes > COG_ITEM_BYTES - COG_RUN_FRAMES * sizeof(struct cog_item))
        return 0;
    u64 named = cog_recall_names(walk), count = 0;
    cog_item_word *items = cog_item_at(walk, walk->stack.item_bytes);
    for (; count < COG_RUN_FRAMES && count < named; count++) {
        u64 class_index = cog_known_class_of(walk, walk->run[count].receiver);
        if (!class_index)
            break;
        items[count] |= class_index << 32;
    }
    if (!count)
        return 0;
    const struct frame_words *last = cog_frame_at(walk, walk->run[cog_at_most(count - 1, COG_RUN_FRAMES - 1)].fp);
    walk->fp = last->caller;
    walk->return_pc = last->caller_pc;
    walk->depth += count;
    walk->stack.item_bytes += count * sizeof *items;
    return 0;
}
