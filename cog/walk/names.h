/* Finds the slot that names a method, an inline cache or a Process, and defines it on first sight. */
#pragma once

#include "cog/walk/classes.h"
#include "cog/walk/code.h"
#include "cog/walk/copies.h"

enum {
    MAX_BLOCK_NESTING = 64,
    WANTS_COPY = 1 << 8, /* beside enum cog_name_flag */
};

/* The high bits of a cache entry depend on the object's address alone, so that its new entry replaces its old one. */
#define NAME_TAG_MASK 0xFFFF000000000000ULL
/* The lowest bit says that the reader has a copy of the method, or that none could be made. */
#define NAME_HAS_COPY 1ULL

COG_INLINE u64 cog_epoch_of(const struct cog_walk *walk, u64 oop)
{
    return oop < walk->global[COG_OLD_SPACE_START] ? walk->young_epoch : walk->old_epoch;
}

COG_INLINE u64 cog_object_word(struct cog_walk *walk, u64 address)
{
    return cog_window_has(&walk->object, address) ? cog_peek(&walk->object, address) : cog_word(walk, address);
}

/* Literals move, so of those before walk->limit only the place of the inner block counts. */
static long add_to_fingerprint(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 address = walk->object.start + index * WORD, word = cog_peek(&walk->object, address);
    if (address < walk->limit) {
        word = word == walk->inner_code;
        walk->inner_code = word ? 0 : walk->inner_code;
    }
    walk->fingerprint = cog_mix(walk->fingerprint, word);
    return COG_AGAIN;
}

/* Goes from walk->method out through enclosing blocks. Leaves the home there and in walk->object, and its class binding
 * in `found`. */
static long find_home_method(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 slots = cog_slot_count(walk, walk->method), first = slot_address(walk->method, 0);
    cog_window_fill(walk, &walk->object, first, first + slots * WORD);
    walk->method_header = cog_header_in_slot(walk, cog_object_word(walk, first));
    u64 literals = method_literal_count(walk->method_header);
    if (literals == 0 || literals >= slots)
        return COG_STOP;

    walk->limit = slot_address(walk->method, literals + 1);
    cog_host_repeat(walk, walk->object.size / WORD, add_to_fingerprint);
    u64 trailer = cog_object_word(walk, slot_address(walk->method, slots - 1));
    /* A block that its outer code holds through a closure is known only by its address. */
    walk->fingerprint = cog_mix(cog_mix(walk->fingerprint + walk->method_header, trailer + slots),
                                walk->inner_code ? cog_mix(walk->inner_code, cog_epoch_of(walk, walk->inner_code)) : 0);

    u64 last = cog_follow(walk, cog_object_word(walk, slot_address(walk->method, literals)));
    if (header_format(walk->header) < FORMAT_COMPILED_CODE) {
        walk->found = literals >= 2 && cog_has_slot(walk, BINDING_VALUE) ? last : 0;
        return COG_STOP;
    }
    walk->name_flags |= COG_NAME_BLOCK;
    walk->inner_code = walk->method;
    walk->method = last;
    return COG_AGAIN;
}

/* Writes a definition after the items, without counting it yet. Returns its size, or 0 if there is no name. For
 * compiled code it leaves the home in walk->method, and a fingerprint that stays the same when the code moves. */
COG_ROUTINE u32 cog_write_definition(struct cog_walk *walk, u64 oop, u32 flags)
{
    if (!walk)
        return 0;
    u64 text_at = walk->stack.item_bytes + sizeof(struct cog_definition);
    u32 class_name = 0;
    walk->name_flags = flags;
    walk->own_class_index = 0;
    oop = cog_follow(walk, oop);
    if (!(flags & (COG_NAME_PIC | COG_NAME_PROCESS))) {
        if (header_format(walk->header) < FORMAT_COMPILED_CODE)
            return 0;
        walk->method = oop;
        walk->found = walk->inner_code = 0;
        walk->fingerprint = walk->salt;
        cog_host_repeat(walk, MAX_BLOCK_NESTING, find_home_method);
        if (!walk->found)
            return 0;
        u64 class = cog_word(walk, slot_address(walk->found, BINDING_VALUE));
        class_name = cog_copy_followed_text(walk, cog_name_for_class(walk, class), text_at);
        if (class_name == NO_TEXT)
            return 0;
        oop = cog_follow(
            walk, cog_object_word(walk, slot_address(walk->method, method_literal_count(walk->method_header) - 1)));
        if (cog_has_slot(walk, METHOD_STATE_SELECTOR))
            oop = cog_slot(walk, oop, METHOD_STATE_SELECTOR);
    }
    u32 selector = cog_copy_followed_text(walk, oop, text_at + padded_text_size(class_name));
    if (selector == NO_TEXT)
        return 0;

    walk->copying.symbol_class = selector & COG_TEXT_WIDE ? 0 : header_class_index(walk->header);
    walk->fingerprint = cog_mix(walk->fingerprint, (u64)walk->own_class_index << 32 | header_hash(walk->header));
    *(struct cog_definition *)cog_item_at(walk, walk->stack.item_bytes) =
        (struct cog_definition){.flags = walk->name_flags,
                                .class_name = class_name,
                                .selector = selector,
                                .class_index = walk->own_class_index};
    return sizeof(struct cog_definition) + padded_text_size(class_name) + padded_text_size(selector);
}

/* Adds the copies to the definition that has just been written, and ends at `end`. Returns their size. */
COG_INLINE u32 cog_add_copies(struct cog_walk *walk, u64 oop, bool is_jitted, u64 end)
{
    u32 size = cog_copy_method(walk, cog_follow(walk, oop), end);
    u32 machine_size = size && is_jitted ? cog_copy_machine_code(walk, end + size) : 0;
    struct cog_definition *definition = cog_item_at(walk, walk->stack.item_bytes);
    definition->part = walk->copying.part;
    definition->copy_size = size;
    definition->machine_size = machine_size;
    walk->detail_bytes += size + machine_size;
    return size + machine_size;
}

/* `slot` or its neighbour. Two methods that had to share one would be copied anew whenever their names expire. */
COG_INLINE u64 cog_copy_slot(const volatile struct cog_caches *caches, u64 slot, u32 entry)
{
    u64 neighbour = cog_at_most(slot ^ 1, COG_COPY_SLOTS - 1);
    u32 first = caches->copies[slot], second = caches->copies[neighbour];
    return cog_at_most(second == entry || (first && first != entry && !second) ? neighbour : slot, COG_COPY_SLOTS - 1);
}

/* Fills the slot with walk->name_entry, and gives that its NAME_HAS_COPY. A copy is known by its fingerprint, so it
 * outlasts the name. A method that is jitted again to the same size has the same map. */
COG_INLINE bool cog_define_name(struct cog_walk *walk, u32 slot, u64 oop, bool is_jitted, u32 flags)
{
    u32 size = cog_write_definition(walk, oop, flags & ~WANTS_COPY);
    volatile struct cog_caches *caches = cog_host_caches(walk);
    if (!size || !caches)
        return false;
    u64 fingerprint = cog_mix(walk->fingerprint, is_jitted ? walk->unit.header.block_size : 0);
    u32 copy_entry = fingerprint >> 32 | 1;
    u64 copy_slot = cog_copy_slot(caches, fingerprint % COG_COPY_SLOTS, copy_entry);
    bool has_copy = !(flags & (COG_NAME_PIC | COG_NAME_PROCESS)) && caches->copies[copy_slot] == copy_entry;
    if (!has_copy && flags & WANTS_COPY) {
        u32 copied = cog_add_copies(walk, oop, is_jitted, walk->stack.item_bytes + size);
        size += copied;
        has_copy = copied;
        if (has_copy)
            caches->copies[copy_slot] = copy_entry;
    }
    walk->name_entry |= has_copy || flags & WANTS_COPY ? NAME_HAS_COPY : 0;
    COG_OPAQUE(slot);
    caches->names[slot % COG_NAME_SLOTS] = walk->name_entry;
    struct cog_definition *definition = cog_item_at(walk, walk->stack.item_bytes);
    definition->name = COG_ITEM_DEFINES | slot;
    definition->copy = has_copy ? copy_slot + 1 : 0;
    walk->stack.item_bytes += padded_definition_size(size);
    return true;
}

/* The slot for `oop`, or NO_ITEM. `oop` is compiled code, or with a flag the text that names a PIC or a Process.
 * `check` is whatever else the caller has read of it; it must be odd for the jitted method in walk->unit, and even
 * otherwise. */
COG_ROUTINE u32 cog_find_name(struct cog_walk *walk, u64 oop, u64 check, u32 flags)
{
    if (!walk || cog_items_full(walk))
        return NO_ITEM;
    u64 place = cog_mix(walk->salt + (flags & ~WANTS_COPY), oop + (check & 1));
    u64 entry =
        (place & NAME_TAG_MASK) | (cog_mix(place ^ cog_epoch_of(walk, oop), check) & ~(NAME_TAG_MASK | NAME_HAS_COPY));
    u32 set = place % (COG_NAME_SLOTS / COG_NAME_WAYS);
    volatile struct cog_caches *caches = cog_host_caches(walk);
    if (!caches)
        return NO_ITEM;
    volatile u64 *ways = caches->names + (u64)set * COG_NAME_WAYS;

    u64 victim = (entry / 2 ^ walk->time_ns) % COG_NAME_WAYS, held = 0;
    for (u32 way = 0; way < COG_NAME_WAYS; way++) {
        held = ways[way];
        if (!held || !((held ^ entry) & NAME_TAG_MASK)) {
            victim = way;
            break;
        }
    }
    walk->name_slot = set * COG_NAME_WAYS + victim;
    if (held == (entry | NAME_HAS_COPY) || (held == entry && !(flags & WANTS_COPY))) {
        walk->name_entry = held;
        return walk->name_slot;
    }
    walk->name_entry = entry;
    return cog_define_name(walk, walk->name_slot, oop, check & 1, flags) ? walk->name_slot : NO_ITEM;
}

/* Blocks are told apart by their method's copy, and lines found in it. */
COG_INLINE bool cog_wants_copy(const struct cog_walk *walk, u32 role)
{
    return (role != COG_ROLE_FRAME || walk->wants_lines || !walk->has_innermost_method) && cog_may_copy(walk);
}

/* For the code whose header cog_follow() has just read. */
COG_INLINE u32 cog_find_method_name(struct cog_walk *walk, u32 role, u64 method)
{
    return cog_find_name(walk, method, header_identity(walk->header) << 1, cog_wants_copy(walk, role) * WANTS_COPY);
}

/* The name comes from the method object, so code compaction does not outdate it. */
COG_INLINE u32 cog_find_unit_name(struct cog_walk *walk, u32 role)
{
    const struct cog_method *header = &walk->unit.header;
    if (cog_unit_is_pic(walk))
        return cog_find_name(walk, header->selector, 0, COG_NAME_PIC);
    u64 check = header->method_header + (header->selector << 8) + ((u64)header->block_size << 48);
    return cog_find_name(walk, header->method_object, check | 1, cog_wants_copy(walk, role) * WANTS_COPY);
}
