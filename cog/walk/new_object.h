/* Finds the object that the VM is allocating, from the middle of the allocation. Call these after cog_walk_begin(). */
#pragma once

#include "cog/walk/classes.h"

enum {
    FIRST_REAL_CLASS_INDEX = 32, /* those below are immediates and the collector's own */
    MAX_YOUNG_OBJECT_BYTES = (1 << 19) + 16,
    FREE_LISTS = 64, /* by size in words; the first is the root of a tree of the larger chunks */
    FREE_CHUNK_NEXT = 0,
    FREE_CHUNK_SMALLER = 3,
    FREE_CHUNK_LARGER = 4,
    MAX_FREE_TREE_DEPTH = 256,
    CLASS_FIXED_SLOTS_MASK = 0xFFFF,
    CLASS_INSTANCE_FORMAT_SHIFT = 16,
};

COG_INLINE u64 object_start(u64 oop, u64 header)
{
    return header_slots(header) == OVERFLOW_SLOTS ? oop - WORD : oop;
}

COG_INLINE u64 cog_object_bytes(struct cog_walk *walk, u64 oop, u64 header)
{
    if (header_slots(header) != OVERFLOW_SLOTS)
        return bytes_of_small_object(header);
    u64 overflow = cog_word(walk, oop - WORD);
    return header_slots(overflow) == OVERFLOW_SLOTS ? 2 * WORD + overflow_slots(overflow) * WORD : 0;
}

/* An object has no hash yet when it is made, whereas a pointer mostly has bits there. */
COG_INLINE bool may_be_new_header(u64 header)
{
    return header_class_index(header) >= FIRST_REAL_CLASS_INDEX && !header_hash(header);
}

/* Pharo's v12 fills an object 16 bytes at a time, and so may write up to two words past its end. Such a write allocates
 * nothing. It leaves nil or 0 where the next header will be. */
COG_INLINE bool cog_is_spilled_filling(struct cog_walk *walk, u64 address, u64 free_start)
{
    if (address - free_start >= 2 * WORD)
        return false;
    u64 word = cog_word(walk, free_start);
    return (!word || word == walk->global[COG_NIL]) && word == cog_word(walk, free_start - WORD);
}

/* Whether a new object at `oop` would hold the word at walk->cursor, and end at walk->limit. */
COG_ROUTINE int cog_is_last_object(struct cog_walk *walk, u64 oop)
{
    if (!walk || oop % WORD || walk->cursor + WORD - oop > MAX_YOUNG_OBJECT_BYTES)
        return false;
    u64 header = cog_word(walk, oop), start = object_start(oop, header);
    /* The word for a large count is written before the header. */
    return may_be_new_header(header) && oop <= walk->cursor &&
           start + cog_object_bytes(walk, oop, header) == walk->limit;
}

/* Eden still holds the objects of its last filling, so a word that looks like a header proves little. But the allocator
 * has the object in a register, or else the address of its first slot or of its count. A register that points at a
 * stale header can only be one that fills the object, so the lowest is the true one. */
static long try_register(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 value = walk->registers.value[index % REG_PC];
    u64 oop = cog_is_last_object(walk, value)          ? value
              : cog_is_last_object(walk, value - WORD) ? value - WORD
              : cog_is_last_object(walk, value + WORD) ? value + WORD
                                                       : 0;
    if (oop && (!walk->found || oop < walk->found))
        walk->found = oop;
    return COG_AGAIN;
}

/* The format that a class gives its instances, for a header's, whose low bits count unused bytes. */
COG_INLINE u32 format_without_size(u32 format)
{
    return format & (format >= FORMAT_BYTES     ? ~7U
                     : format >= FORMAT_WORDS16 ? ~3U
                     : format >= FORMAT_WORDS32 ? ~1U
                                                : ~0U);
}

/* What the class at that index says of its instances, as a SmallInteger; 0 if there is no such class. */
COG_ROUTINE u64 cog_instance_layout(struct cog_walk *walk, u32 index)
{
    if (!walk)
        return 0;
    u64 class = cog_class_at(walk, index);
    if (!class || header_hash(walk->header) != index || !cog_has_slot(walk, CLASS_FORMAT))
        return 0;
    walk->found = class;
    u64 layout = cog_word(walk, slot_address(class, CLASS_FORMAT));
    return is_small_integer(layout) ? layout : 0;
}

COG_INLINE u32 instance_format(u64 layout)
{
    return layout >> 3 >> CLASS_INSTANCE_FORMAT_SHIFT & 0x1F;
}

/* The object in eden whose allocation has just written to `address`, with its header in walk->header; or 0. */
COG_INLINE u64 cog_find_young_object(struct cog_walk *walk, u64 address, u64 free_start)
{
    walk->cursor = address;
    walk->limit = free_start;
    walk->found = 0;
    if (address < free_start) {
        cog_host_repeat(walk, REG_PC, try_register);
    } else {
        /* It has not been claimed yet, so it begins where the free part does. */
        u64 oop = free_start + (header_slots(cog_word(walk, free_start)) == OVERFLOW_SLOTS ? WORD : 0);
        u64 header = cog_word(walk, oop);
        if (oop <= address && may_be_new_header(header) && address < free_start + cog_object_bytes(walk, oop, header))
            walk->found = oop;
    }
    u64 oop = walk->found, header = oop ? cog_word(walk, oop) : 0;
    u64 layout = oop ? cog_instance_layout(walk, header_class_index(header)) : 0;
    walk->header = header;
    return layout && instance_format(layout) == format_without_size(header_format(header)) ? oop : 0;
}

COG_INLINE u64 bytes_of_large_instance(u64 layout, u64 elements)
{
    u32 format = instance_format(layout);
    u64 element_bytes = format >= FORMAT_BYTES ? 1 : format >= FORMAT_WORDS16 ? 2 : format >= FORMAT_WORDS32 ? 4 : WORD;
    u64 slots = (layout >> 3 & CLASS_FIXED_SLOTS_MASK) + (elements * element_bytes + WORD - 1) / WORD;
    return format >= FORMAT_INDEXED && format < FORMAT_COMPILED_CODE ? 2 * WORD + slots * WORD : 0;
}

COG_INLINE u32 class_if_of_size(struct cog_walk *walk, u64 oop, u64 bytes)
{
    oop = cog_follow(walk, oop);
    u64 header = walk->header;
    return oop && cog_object_bytes(walk, oop, header) == bytes ? header_class_index(header) : 0;
}

/* The class index of an object of `bytes` for which the VM has begun to look for room in old space, or 0. It has no
 * header yet, but the top of the stack has the class and the size that `basicNew:` was given, or the object that is
 * being copied or pinned. They are believed if they make exactly those bytes, and those are too many for that to be
 * chance. */
COG_ROUTINE u32 cog_class_of_old_object(struct cog_walk *walk, u64 bytes)
{
    if (!walk || bytes <= (OVERFLOW_SLOTS + 1) * WORD)
        return 0;
    u64 sp = walk->global[COG_STACK_POINTER], top = cog_word(walk, sp);
    if (!is_small_integer(top))
        return class_if_of_size(walk, top, bytes) ?: class_if_of_size(walk, cog_word(walk, sp + WORD), bytes);
    u64 class = cog_follow(walk, cog_word(walk, sp + WORD));
    u32 index = header_hash(walk->header);
    u64 layout = class ? cog_instance_layout(walk, index) : 0;
    return layout && walk->found == class && bytes_of_large_instance(layout, top >> 3) == bytes ? index : 0;
}

/* walk->cursor is the node of the tree, `limit` the bytes that are wanted, and `found` the best fit so far. A chunk
 * fits if nothing is left of it, or enough for another. */
static long descend_free_tree(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 node = walk->cursor;
    if (!node)
        return COG_STOP;
    u64 bytes = cog_object_bytes(walk, node, cog_word(walk, node));
    bool fits = bytes == walk->limit || bytes > walk->limit + WORD;
    walk->found = fits ? node : walk->found;
    walk->cursor = cog_word(walk, slot_address(node, fits ? FREE_CHUNK_SMALLER : FREE_CHUNK_LARGER));
    return bytes == walk->limit ? COG_STOP : COG_AGAIN;
}

/* walk->cursor is the address of the lists. The allocator tries a small object's own list, those of twice, four times
 * ... its size, and then each that leaves enough for another chunk. */
static long try_free_list(u32 turn, struct cog_loop *loop)
{
    enum {
        DOUBLINGS = 6
    };
    struct cog_walk *walk = loop->walk;
    u64 words = walk->limit / WORD, list = turn < DOUBLINGS ? words << turn : words + 2 + turn - DOUBLINGS;
    walk->found = list < FREE_LISTS ? cog_word(walk, walk->cursor + list * WORD) : 0;
    return walk->found || (turn >= DOUBLINGS && list >= FREE_LISTS) ? COG_STOP : COG_AGAIN;
}

/* Where allocateOldSpaceChunkOfBytes() is about to put so many bytes, or 0 if it will find no room. It is a forecast,
 * which does not hold for pinned objects: check it afterwards. `free_lists` is the address of that global. */
COG_ROUTINE u64 cog_forecast_old_chunk(struct cog_walk *walk, u64 free_lists, u64 bytes)
{
    if (!walk)
        return 0;
    walk->cursor = cog_word(walk, free_lists);
    walk->limit = bytes;
    cog_host_repeat(walk, 2 * FREE_LISTS, try_free_list);
    if (walk->found)
        return walk->found;
    walk->cursor = cog_word(walk, walk->cursor);
    cog_host_repeat(walk, MAX_FREE_TREE_DEPTH, descend_free_tree);
    /* Of chunks of one size, the one that is the node goes last. */
    u64 chunk = walk->found ? cog_word(walk, slot_address(walk->found, FREE_CHUNK_NEXT)) ?: walk->found : 0;
    return chunk ? object_start(chunk, cog_word(walk, chunk)) : 0;
}
