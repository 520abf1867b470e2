/* Copies a method with its Symbols and its blocks, in the form of cog/copy.h. */
#pragma once

#include "cog/walk/code.h"
#include "cog/walk/items.h"

enum {
    /* A literal adds little to a copy, but takes a read or two. So the budget counts it as that many bytes more. */
    LITERAL_COST = 14,
    MAX_COPY_STEPS = 1024,
};

/* The header word of compiled code, given its first slot. It moves into the CogMethod once the code is jitted. 0 if
 * there is none. */
COG_ROUTINE u64 cog_header_in_slot(struct cog_walk *walk, u64 word)
{
    if (walk && in_method_zone(walk, word) && is_pointer(word)) {
        cog_host_read(walk, walk->header_words, cog_at_most(walk->target.layout.method.code, COG_MAX_METHOD_HEADER),
                      word);
        word =
            walk->header_words[0] == COG_METHOD_HEADER ? cog_header_field(walk, walk->target.layout.method.header) : 0;
    }
    return is_small_integer(word) ? word : 0;
}

COG_INLINE u64 cog_method_header(struct cog_walk *walk, u64 method)
{
    return cog_header_in_slot(walk, cog_word(walk, slot_address(method, 0)));
}

/* For the object whose header cog_follow() has just read. */
COG_INLINE u64 cog_slot_count(struct cog_walk *walk, u64 oop)
{
    u64 slots = header_slots(walk->header);
    return slots == OVERFLOW_SLOTS ? cog_word(walk, oop - WORD) << 8 >> 8 : slots;
}

/* Copies the header and the bytes of the next part, and turns to its literals. */
COG_INLINE long cog_begin_part(struct cog_walk *walk)
{
    struct cog_copying *copying = &walk->copying;
    copying->code = cog_follow(walk, copying->parts[copying->part++ % COG_MAX_PARTS]);
    u64 slots = cog_slot_count(walk, copying->code), unused = header_format(walk->header) % WORD;
    u64 header = cog_method_header(walk, copying->code), literals = method_literal_count(header);
    if (!copying->code || !header || literals >= slots)
        return COG_STOP;
    u64 size = (slots - literals - 1) * WORD - unused;
    if (size > COG_MAX_COPY || copying->end - copying->start + size > COG_MAX_COPY)
        return COG_STOP;

    struct cog_copied_part *part = cog_room_at(walk, copying->end, sizeof *part + COG_MAX_COPY + 1);
    size = cog_at_most(size, COG_MAX_COPY);
    *part = (struct cog_copied_part){header, size};
    ((u8 *)(part + 1))[size] = 0;
    copying->end += sizeof *part + ((size + 1) & ~1ULL);
    copying->next = slot_address(copying->code, 1);
    copying->limit = slot_address(copying->code, literals + 1);
    return cog_host_read(walk, part + 1, size, copying->limit) ? COG_AGAIN : COG_STOP;
}

/* For the literal whose header cog_follow() has just read: its CompiledBlock, if it is one or a closure of one. */
COG_INLINE u64 cog_block_of_literal(struct cog_walk *walk, u64 literal)
{
    if (header_format(walk->header) == FORMAT_FIXED_AND_INDEXED && cog_has_slot(walk, CLOSURE_CODE))
        literal = cog_slot(walk, literal, CLOSURE_CODE);
    if (header_format(walk->header) < FORMAT_COMPILED_CODE)
        return 0;
    u64 literals = method_literal_count(cog_method_header(walk, literal));
    return literals && cog_slot(walk, literal, literals) && header_format(walk->header) >= FORMAT_COMPILED_CODE
               ? literal
               : 0;
}

/* `symbol_class` is 0 if the method's own selector is wide. */
COG_INLINE bool cog_is_symbol(const struct cog_walk *walk)
{
    return header_is_text(walk->header) && (header_class_index(walk->header) == walk->copying.symbol_class ||
                                            !walk->copying.symbol_class || header_format(walk->header) < FORMAT_BYTES);
}

COG_INLINE long cog_copy_literal(struct cog_walk *walk)
{
    struct cog_copying *copying = &walk->copying;
    if (!cog_window_has(&walk->object, copying->next) &&
        !cog_window_fill(walk, &walk->object, copying->next, copying->limit))
        return COG_STOP;
    u64 literal = cog_peek(&walk->object, copying->next), word = 0, size = sizeof(u16);
    copying->next += WORD;
    walk->copy_cost += LITERAL_COST;
    /* The last is the method's class, or a block's outer code. */
    literal = cog_follow(walk, copying->next < copying->limit ? literal : 1);
    if (cog_is_symbol(walk)) {
        word = cog_copy_followed_text(walk, literal, copying->end + size);
        if (word == NO_TEXT)
            return COG_STOP;
        size += padded_text_size(word);
        word |= COG_COPIED_SYMBOL;
    } else if ((literal = cog_block_of_literal(walk, literal))) {
        if (copying->part_count >= COG_MAX_PARTS)
            return COG_STOP;
        word = COG_COPIED_BLOCK | copying->part_count;
        copying->parts[copying->part_count++ % COG_MAX_PARTS] = literal;
    }
    *(u16 *)cog_item_at(walk, copying->end) = word;
    copying->end += size;
    return walk->has_missed_object ? COG_STOP : COG_AGAIN;
}

static long copy_step(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    struct cog_copying *copying = &walk->copying;
    if (copying->end - copying->start > COG_MAX_COPY)
        return COG_STOP;
    /* The verifier must see that a step returns one of the two. */
    if (copying->next < copying->limit)
        return cog_at_most(cog_copy_literal(walk), COG_STOP);
    copying->is_whole = copying->part == copying->part_count;
    return copying->is_whole ? COG_STOP : cog_begin_part(walk);
}

COG_INLINE bool cog_may_copy(const struct cog_walk *walk)
{
    return walk->copy_cost < COG_COPY_BUDGET && walk->detail_bytes < COG_COPY_BUDGET;
}

static long find_part(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    walk->copying.part = index;
    return index >= walk->copying.part_count || walk->copying.parts[index % COG_MAX_PARTS] == walk->copying.code
               ? COG_STOP
               : COG_AGAIN;
}

/* Copies walk->method to `offset` in the items. Returns the size, with the number of the part that is `code` in
 * walk->copying.part; or 0 if it is too large, cannot be read, or has no such part. */
COG_ROUTINE u32 cog_copy_method(struct cog_walk *walk, u64 code, u64 offset)
{
    if (!walk)
        return 0;
    struct cog_copying *copying = &walk->copying;
    copying->start = copying->end = offset;
    copying->next = copying->limit = copying->part = 0;
    copying->parts[0] = walk->method;
    copying->part_count = 1;
    copying->is_whole = walk->has_missed_object = false;
    walk->object.size = 0;
    cog_host_repeat(walk, MAX_COPY_STEPS, copy_step);
    walk->copy_cost += copying->end - copying->start;
    if (!copying->is_whole)
        return 0;
    copying->code = code;
    cog_host_repeat(walk, COG_MAX_PARTS + 1, find_part);
    return copying->part < copying->part_count ? copying->end - copying->start : 0;
}

/* Copies the CogMethod of walk->unit. Returns the size, or 0. */
COG_INLINE u32 cog_copy_machine_code(struct cog_walk *walk, u64 offset)
{
    u64 size = cog_at_most(walk->unit.header.block_size, COG_MAX_MACHINE_COPY);
    if (size != walk->unit.header.block_size)
        return 0;
    walk->copy_cost += size / 4; /* it is one read */
    return cog_host_read(walk, cog_room_at(walk, offset, COG_MAX_MACHINE_COPY), size, walk->unit.home) ? size : 0;
}
