/* Names a class: that of a method, or that of a frame's receiver. */
#pragma once

#include "cog/walk/items.h"

enum {
    MAX_NAMELESS_ANCESTORS = 16
};

COG_INLINE u64 cog_class_at(struct cog_walk *walk, u64 index)
{
    u64 page = cog_slot(walk, walk->global[COG_HIDDEN_ROOTS], index / CLASSES_PER_PAGE);
    return cog_slot(walk, page, index % CLASSES_PER_PAGE);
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
    if (!(walk->name_flags & COG_NAME_ANONYMOUS))
        walk->own_class_index = header_hash(header);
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
        walk->cursor = cog_class_at(walk, class_index);
        walk->name_flags |= COG_NAME_ANONYMOUS;
    }
    return COG_AGAIN;
}

/* It leaves the header of the name in walk->header. */
COG_INLINE u64 cog_name_for_class(struct cog_walk *walk, u64 class)
{
    walk->has_missed_object = false;
    walk->cursor = class;
    cog_host_repeat(walk, MAX_NAMELESS_ANCESTORS, find_class_name);
    /* A name that cannot be read now is no lack of one. */
    return walk->name_flags & COG_NAME_ANONYMOUS && walk->has_missed_object ? 0 : walk->found;
}

/* A class keeps its index for as long as it lives, so only a full collection can give that to another. */
COG_INLINE u32 cog_class_entry(const struct cog_walk *walk, u32 index)
{
    return walk->old_epoch ^ index;
}

/* Walkers that share a cache must not all want the same slots. Indices that share one here do so in the reader too. */
COG_INLINE u32 cog_class_slot(const struct cog_walk *walk, u32 index)
{
    return (index + walk->salt) % COG_CLASS_SLOTS;
}

COG_INLINE void cog_forget_receivers(struct cog_walk *walk)
{
    __builtin_memset(walk->receivers, 0, sizeof walk->receivers);
}

COG_INLINE bool cog_knows_class(const struct cog_walk *walk, const volatile struct cog_caches *caches, u32 index)
{
    return caches->classes[cog_class_slot(walk, index)] == cog_class_entry(walk, index);
}

/* Gives the reader the name if it lacks it. Returns whether it now has it. */
COG_ROUTINE int cog_define_class(struct cog_walk *walk, u32 index)
{
    volatile struct cog_caches *caches = walk ? cog_host_caches(walk) : 0;
    if (!caches)
        return false;
    if (cog_knows_class(walk, caches, index))
        return true;
    if (cog_items_full(walk) || walk->detail_bytes >= COG_DETAIL_BYTES)
        return false;
    walk->name_flags = COG_NAME_CLASS;
    u64 name = cog_name_for_class(walk, cog_class_at(walk, index));
    u32 text = cog_copy_followed_text(walk, name, walk->stack.item_bytes + sizeof(struct cog_definition));
    if (text == NO_TEXT)
        return false;
    caches->classes[cog_class_slot(walk, index)] = cog_class_entry(walk, index);
    *(struct cog_definition *)cog_item_at(walk, walk->stack.item_bytes) = (struct cog_definition){
        .name = COG_ITEM_DEFINES, .flags = walk->name_flags, .class_name = text, .class_index = index};
    cog_forget_receivers(walk); /* one of their classes may have had this slot */
    u32 size = padded_definition_size(sizeof(struct cog_definition) + padded_text_size(text));
    walk->stack.item_bytes += size;
    walk->detail_bytes += size;
    return true;
}

/* An immediate's tag is its class index. 0 if it cannot be read. */
COG_INLINE u32 cog_class_index_of(struct cog_walk *walk, u64 oop)
{
    if (oop % WORD)
        return oop % WORD;
    return cog_follow(walk, oop) ? header_class_index(walk->header) : 0;
}

/* Gives the next item its receiver's class, unless the index is 0. */
COG_INLINE void cog_note_class(struct cog_walk *walk, u32 index, enum cog_receiver_proof proof)
{
    walk->item.detail |= index ? index | proof << COG_PROOF_SHIFT : 0;
}

/* The class is defined only here, since calls already nest deep where it is found. */
COG_INLINE void cog_emit_with_class(struct cog_walk *walk, u32 role, u32 slot)
{
    u32 index = walk->item.detail & COG_CLASS_INDEX_MASK;
    if (index && !cog_define_class(walk, index))
        walk->item.detail &= COG_POSITION_MASK << COG_POSITION_SHIFT;
    cog_emit(walk, role, slot);
}

COG_INLINE u64 cog_receiver_slot(u64 receiver)
{
    return receiver * 0x9E3779B97F4A7C15 >> (64 - COG_RECEIVER_BITS);
}

/* The class index of a receiver, if it is no forwarder and the reader has its name; else 0. */
COG_ROUTINE u32 cog_recall_class(struct cog_walk *walk, u64 receiver)
{
    const volatile struct cog_caches *caches = walk ? cog_host_caches(walk) : 0;
    if (!caches)
        return 0;
    u32 index = receiver % WORD ?: header_class_index(cog_word(walk, receiver));
    if (!index || index == CLASS_INDEX_FORWARDER || !cog_knows_class(walk, caches, index))
        return 0;
    walk->receivers[cog_receiver_slot(receiver)] = receiver;
    walk->receiver_classes[cog_receiver_slot(receiver)] = index;
    return index;
}

/* Most of a sample's cost is in its reads, so a receiver is read once. */
COG_INLINE u64 cog_known_class_of(struct cog_walk *walk, u64 receiver)
{
    u64 slot = cog_receiver_slot(receiver);
    return receiver && walk->receivers[slot] == receiver ? walk->receiver_classes[slot]
                                                         : cog_recall_class(walk, receiver);
}

COG_INLINE void cog_note_receiver(struct cog_walk *walk, u64 receiver, enum cog_receiver_proof proof)
{
    cog_note_class(walk, cog_known_class_of(walk, receiver) ?: cog_class_index_of(walk, receiver), proof);
}
