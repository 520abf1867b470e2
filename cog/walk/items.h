/* Writes items and texts into the walk's result. */
#pragma once

#include "cog/walk/memory.h"

enum {
    NO_TEXT = 0xFFFF,
    NO_ITEM = 0xFFFF,
};

COG_INLINE bool cog_items_full(const struct cog_walk *walk)
{
    return walk->stack.item_bytes - walk->detail_bytes >= COG_ITEM_BYTES;
}

/* For at most `size` bytes. */
COG_INLINE void *cog_room_at(struct cog_walk *walk, u64 offset, u64 size)
{
    return walk->items + cog_at_most(offset, COG_ITEM_ROOM - size);
}

COG_INLINE void *cog_item_at(struct cog_walk *walk, u64 offset)
{
    return cog_room_at(walk, offset, COG_MAX_TEXT);
}

/* Takes what walk->item has gathered. */
COG_INLINE void cog_emit(struct cog_walk *walk, u32 role, u32 slot)
{
    walk->item.name = role << COG_ITEM_ROLE_SHIFT | slot;
    *(struct cog_item *)cog_item_at(walk, walk->stack.item_bytes) = walk->item;
    walk->stack.item_bytes += sizeof walk->item;
    walk->item = (struct cog_item){0};
}

COG_INLINE void cog_note_position(struct cog_walk *walk, enum cog_position position, u64 offset)
{
    if (offset > 0xFFFF)
        return;
    walk->item.offset = offset;
    walk->item.detail |= position << COG_POSITION_SHIFT;
}

COG_INLINE bool cog_has_position(const struct cog_walk *walk)
{
    return walk->item.detail >> COG_POSITION_SHIFT & COG_POSITION_MASK;
}

COG_INLINE u32 padded_text_size(u32 text)
{
    return ((text & COG_TEXT_SIZE_MASK) + 1) & ~1U;
}

COG_INLINE u32 padded_definition_size(u32 size)
{
    return (size + sizeof(struct cog_item) - 1) & ~(sizeof(struct cog_item) - 1);
}

/* Copies the text whose header cog_follow() has just read to `offset` in the items. Returns its size and flags, or
 * NO_TEXT. */
COG_ROUTINE u32 cog_copy_followed_text(struct cog_walk *walk, u64 oop, u64 offset)
{
    if (!walk || !oop || !header_is_text(walk->header))
        return NO_TEXT;
    u64 whole = header_text_size(walk->header), size = cog_at_most(whole, COG_MAX_TEXT);
    u8 *to = cog_room_at(walk, offset, COG_MAX_TEXT + 1);
    to[size] = 0; /* equal methods must give equal copies, padding and all */
    if (!cog_host_read(walk, to, size, slot_address(oop, 0)))
        return NO_TEXT;
    return size | (size < whole ? COG_TEXT_CUT : 0) | (header_format(walk->header) < FORMAT_BYTES ? COG_TEXT_WIDE : 0);
}
