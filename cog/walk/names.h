/* Turns a method, an inline cache or a Process into an item, and copies its text on first sight. */
#pragma once

#include "cog/walk/code.h"

enum {
    MAX_BLOCK_NESTING = 64,
    MAX_NAMELESS_ANCESTORS = 16,
    NO_TEXT = 0xFFFF,
    NO_ITEM = 0xFFFF,
};

/* The high bits of a cache entry depend on the object's address alone, so that its new entry replaces its old one. */
#define NAME_TAG_MASK 0xFFFF000000000000ULL

COG_INLINE bool cog_items_full(const struct cog_walk *walk)
{
    return walk->stack.item_bytes >= COG_ITEM_BYTES;
}

COG_INLINE void *cog_item_at(struct cog_walk *walk, u64 offset)
{
    return walk->items + cog_at_most(offset, COG_ITEM_BYTES + COG_ITEM_SLACK - COG_MAX_TEXT);
}

COG_INLINE void cog_emit(struct cog_walk *walk, u32 role, u32 slot)
{
    *(u16 *)cog_item_at(walk, walk->stack.item_bytes) = role << COG_ITEM_ROLE_SHIFT | slot;
    walk->stack.item_bytes += sizeof(u16);
}

COG_INLINE u32 padded_text_size(u32 text)
{
    return ((text & COG_TEXT_SIZE_MASK) + 1) & ~1U;
}

/* Copies a String or Symbol to `offset` in the items. Returns its size and flags, or NO_TEXT. */
COG_ROUTINE u32 cog_copy_text(struct cog_walk *walk, u64 oop, u64 offset)
{
    if (!walk)
        return NO_TEXT;
    oop = cog_follow(walk, oop);
    if (!header_is_text(walk->header))
        return NO_TEXT;
    u64 whole = header_text_size(walk->header), size = cog_at_most(whole, COG_MAX_TEXT);
    if (!cog_host_read(walk, cog_item_at(walk, offset), size, slot_address(oop, 0)))
        return NO_TEXT;
    return size | (size < whole ? COG_TEXT_CUT : 0) | (header_format(walk->header) < FORMAT_BYTES ? COG_TEXT_WIDE : 0);
}

/* The header word of compiled code, which moves into the CogMethod once it is jitted; 0 if there is none. */
COG_ROUTINE u64 cog_method_header(struct cog_walk *walk, u64 method)
{
    if (!walk)
        return 0;
    u64 header = cog_word(walk, slot_address(method, 0));
    if (in_method_zone(walk, header) && is_pointer(header)) {
        if (cog_word(walk, header) != COG_METHOD_HEADER)
            return 0;
        header = cog_word(walk, header + walk->target.layout.method.header);
    }
    return is_small_integer(header) ? header : 0;
}

/* Goes from walk->method out through enclosing blocks. Leaves the home there, and its class binding in `found`. */
static long find_home_method(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 slots = header_slots(walk->header);
    walk->method_header = cog_method_header(walk, walk->method);
    u64 literals = method_literal_count(walk->method_header);
    if (literals == 0 || (slots < OVERFLOW_SLOTS && literals >= slots))
        return COG_STOP;

    u64 last = cog_slot(walk, walk->method, literals);
    if (header_format(walk->header) < FORMAT_COMPILED_CODE) {
        walk->found = literals >= 2 && cog_has_slot(walk, BINDING_VALUE) ? last : 0;
        return COG_STOP;
    }
    walk->name_flags |= COG_NAME_BLOCK;
    walk->method = last;
    return COG_AGAIN;
}

COG_INLINE u64 cog_name_slot(struct cog_walk *walk, u64 class)
{
    u64 index = walk->global[COG_CLASS_NAME_INDEX], name = cog_has_slot(walk, index) ? cog_slot(walk, class, index) : 0;
    return name && header_is_text(walk->header) && header_slots(walk->header) ? name : 0;
}

/* The name of a class, or of a metaclass's one instance; 0 if it has none. */
COG_INLINE u64 cog_class_name(struct cog_walk *walk, u64 class)
{
    class = cog_follow(walk, class);
    u64 header = walk->header;
    bool has_this_class = cog_has_slot(walk, walk->global[COG_THIS_CLASS_INDEX]);
    u64 name = header_slots(header) != walk->global[COG_METACLASS_SLOTS] ? cog_name_slot(walk, class) : 0;
    if (name)
        return name;
    /* A metaclass has the slots that the VM expects, or with traits more: then `thisClass` must be its instance. */
    u64 instance = has_this_class ? cog_slot(walk, class, walk->global[COG_THIS_CLASS_INDEX]) : 0;
    bool is_metaclass = header_slots(header) == walk->global[COG_METACLASS_SLOTS] ||
                        header_class_index(walk->header) == header_hash(header);
    name = instance && is_metaclass ? cog_name_slot(walk, instance) : 0;
    walk->name_flags |= name ? COG_NAME_CLASS_SIDE : 0;
    return name;
}

/* A class without a name goes by its own class. A metaclass that was made for it has none either, but inherits from one
 * that has. Each turn tries the class in walk->cursor, and leaves its name in `found`, or moves on. */
static long find_class_name(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->found = cog_class_name(walk, walk->cursor);
    u64 class = walk->found ? 0 : cog_follow(walk, walk->cursor), class_index = header_class_index(walk->header);
    if (!class || !cog_has_slot(walk, CLASS_FORMAT) ||
        !is_small_integer(cog_word(walk, slot_address(class, CLASS_FORMAT))))
        return COG_STOP;
    if (walk->name_flags & COG_NAME_ANONYMOUS) {
        walk->cursor = cog_word(walk, slot_address(class, CLASS_SUPERCLASS));
    } else {
        u64 page = cog_slot(walk, walk->global[COG_HIDDEN_ROOTS], class_index / CLASSES_PER_PAGE);
        walk->cursor = cog_slot(walk, page, class_index % CLASSES_PER_PAGE);
        walk->name_flags |= COG_NAME_ANONYMOUS;
    }
    return COG_AGAIN;
}

COG_INLINE u64 cog_name_for_class(struct cog_walk *walk, u64 class)
{
    walk->has_missed_object = false;
    walk->cursor = class;
    cog_host_repeat(walk, MAX_NAMELESS_ANCESTORS, find_class_name);
    /* A name that cannot be read now is no lack of one. */
    return walk->name_flags & COG_NAME_ANONYMOUS && walk->has_missed_object ? 0 : walk->found;
}

/* Writes a definition after the items, without counting it yet. Returns its size, or 0 if there is no name. */
COG_ROUTINE u32 cog_write_definition(struct cog_walk *walk, u64 oop, u32 flags)
{
    if (!walk)
        return 0;
    u64 text_at = walk->stack.item_bytes + sizeof(struct cog_definition);
    u32 class_name = 0;
    walk->name_flags = flags;
    if (!(flags & (COG_NAME_PIC | COG_NAME_PROCESS))) {
        walk->method = cog_follow(walk, oop);
        if (header_format(walk->header) < FORMAT_COMPILED_CODE)
            return 0;
        walk->found = 0;
        cog_host_repeat(walk, MAX_BLOCK_NESTING, find_home_method);
        if (!walk->found)
            return 0;
        u64 class = cog_word(walk, slot_address(walk->found, BINDING_VALUE));
        class_name = cog_copy_text(walk, cog_name_for_class(walk, class), text_at);
        if (class_name == NO_TEXT)
            return 0;
        oop = cog_slot(walk, walk->method, method_literal_count(walk->method_header) - 1);
        if (cog_has_slot(walk, METHOD_STATE_SELECTOR))
            oop = cog_slot(walk, oop, METHOD_STATE_SELECTOR);
    }
    u32 selector = cog_copy_text(walk, oop, text_at + padded_text_size(class_name));
    if (selector == NO_TEXT)
        return 0;

    struct cog_definition *definition = cog_item_at(walk, walk->stack.item_bytes);
    definition->flags = walk->name_flags;
    definition->class_name = class_name;
    definition->selector = selector;
    return sizeof *definition + padded_text_size(class_name) + padded_text_size(selector);
}

/* Emits an item for `oop`: compiled code, or with a flag the text that names a PIC or a Process. `check` is whatever
 * else the caller has read of it; it must be odd for a jitted method and even otherwise. Returns the slot, or NO_ITEM.
 */
COG_ROUTINE u32 cog_emit_name(struct cog_walk *walk, u32 role, u64 oop, u64 check, u32 flags)
{
    if (!walk || cog_items_full(walk))
        return NO_ITEM;
    u64 place = cog_mix(walk->salt + flags, oop + (check & 1));
    u64 epoch = oop < walk->global[COG_OLD_SPACE_START] ? walk->young_epoch : walk->old_epoch;
    u64 entry = (place & NAME_TAG_MASK) | (cog_mix(place ^ epoch, check) & ~NAME_TAG_MASK);
    walk->name_entry = entry;
    u32 set = place % (COG_NAME_SLOTS / COG_NAME_WAYS);
    volatile u64 *names = cog_host_names(walk);
    if (!names)
        return NO_ITEM;
    volatile u64 *ways = names + (u64)set * COG_NAME_WAYS;

    u64 victim = (entry ^ walk->time_ns) % COG_NAME_WAYS;
    for (u32 way = 0; way < COG_NAME_WAYS; way++) {
        u64 held = ways[way];
        if (held == entry) {
            cog_emit(walk, role, set * COG_NAME_WAYS + way);
            return set * COG_NAME_WAYS + way;
        }
        if (!held || !((held ^ entry) & NAME_TAG_MASK)) {
            victim = way;
            break;
        }
    }

    u32 size = cog_write_definition(walk, oop, flags);
    if (!size)
        return NO_ITEM;
    COG_OPAQUE(victim);
    ways[victim % COG_NAME_WAYS] = entry;
    u32 slot = set * COG_NAME_WAYS + victim;
    struct cog_definition *definition = cog_item_at(walk, walk->stack.item_bytes);
    definition->item = COG_ITEM_DEFINES | role << COG_ITEM_ROLE_SHIFT | slot;
    walk->stack.item_bytes += size;
    return slot;
}

/* For the code whose header cog_follow() has just read. */
COG_INLINE u32 cog_emit_method(struct cog_walk *walk, u32 role, u64 method)
{
    return cog_emit_name(walk, role, method, header_identity(walk->header) << 1, 0);
}

/* The name comes from the method object, so code compaction does not outdate it. */
COG_INLINE u32 cog_emit_unit(struct cog_walk *walk, u32 role)
{
    const struct cog_method *header = &walk->unit.header;
    if (cog_unit_is_pic(walk))
        return cog_emit_name(walk, role, header->selector, 0, COG_NAME_PIC);
    return cog_emit_name(walk, role, header->method_object, (header->method_header + (header->selector << 8)) | 1, 0);
}
