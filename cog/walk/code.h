/* Finds and checks the pieces of generated code. */
#pragma once

#include "cog/walk/memory.h"

enum {
    MAX_METHOD_WORDS = 65536 / WORD,
    CODE_SCAN_BYTES = 256,
    MAX_PROLOGUE_BYTES = 4096,
};

COG_INLINE u64 cog_abort_end(const struct cog_walk *walk)
{
    return walk->target.layout.method.code + COG_ABORT_BYTES;
}

COG_INLINE u64 cog_header_field(const struct cog_walk *walk, u8 offset)
{
    return walk->header_words[offset % COG_MAX_METHOD_HEADER / WORD] >> offset % WORD * 8;
}

/* Fills walk->unit.header from whatever is at `address`. */
COG_ROUTINE int cog_read_code_header(struct cog_walk *walk, u64 address)
{
    if (!walk)
        return false;
    const struct cog_layout *layout = &walk->target.layout;
    bool is_read =
        cog_host_read(walk, walk->header_words, cog_at_most(layout->method.code, COG_MAX_METHOD_HEADER), address);
    walk->unit.header = (struct cog_method){
        .object_header = walk->header_words[0],
        .flags = walk->header_words[1],
        .block_size = cog_header_field(walk, layout->method.block_size),
        .block_entry_offset = layout->method.block_entry ? cog_header_field(walk, layout->method.block_entry) : 0,
        .method_object = cog_header_field(walk, layout->method.object),
        .method_header = cog_header_field(walk, layout->method.header),
        .selector = cog_header_field(walk, layout->method.selector),
    };
    return is_read;
}

/* Fills walk->unit from the method or embedded block whose header is at `address`, if there really is one. */
COG_ROUTINE int cog_read_unit(struct cog_walk *walk, u64 address)
{
    if (!walk || !in_method_zone(walk, address))
        return false;
    struct cog_unit *unit = &walk->unit;
    cog_read_code_header(walk, address);
    unit->address = unit->home = address;
    unit->flags = unit->header.flags;
    if (unit->header.object_header != COG_METHOD_HEADER) {
        u64 home_offset = unit->header.object_header & 0xFFFF;
        if (unit->header.object_header >> 32 || !cog_method_is_live(unit->flags))
            return false;
        unit->home -= home_offset;
        cog_read_code_header(walk, unit->home);
        if (unit->header.block_entry_offset == 0 || home_offset >= unit->header.block_size)
            return false;
    }
    return unit->header.object_header == COG_METHOD_HEADER && cog_method_is_live(unit->header.flags);
}

COG_INLINE bool cog_unit_holds(const struct cog_unit *unit, u64 pc)
{
    return pc - unit->home < unit->header.block_size;
}

COG_INLINE bool cog_unit_is_block(const struct cog_unit *unit)
{
    return unit->address != unit->home;
}

/* An inline cache that has been through a compaction has a method's header, but still no method object. */
COG_INLINE bool cog_unit_is_pic(const struct cog_walk *walk)
{
    return walk->unit.header.method_object < walk->global[COG_NEW_SPACE_START];
}

/* An inline cache begins with a zero word, as much else does, so only its size confirms walk->unit.header. */
COG_INLINE bool has_pic_size(const struct cog_walk *walk)
{
    u64 size = walk->unit.header.block_size;
    return size && (size == walk->global[COG_CLOSED_PIC_SIZE] || size == walk->global[COG_OPEN_PIC_SIZE]);
}

static long scan_back_for_header(u32 index __attribute__((unused)), struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 address = walk->cursor, zone = walk->global[COG_METHOD_ZONE_BASE];
    if (address < zone)
        return COG_STOP;
    walk->cursor -= WORD;
    if (!cog_window_has(&walk->scan, address)) {
        u64 start = address - cog_at_most(address - zone, CODE_SCAN_BYTES);
        if (!cog_window_fill(walk, &walk->scan, start, address + 2 * WORD))
            return COG_STOP;
    }

    u64 first = cog_peek(&walk->scan, address), second = cog_peek(&walk->scan, address + WORD);
    if (first == 0 && cog_method_is_live(second) && cog_read_code_header(walk, address) && has_pic_size(walk)) {
        walk->unit.address = walk->unit.home = address;
        walk->found = true;
        return COG_STOP;
    }
    bool may_be_block = first && !(first >> 32) && first % WORD == 0 && cog_method_is_live(second);
    if (first != COG_METHOD_HEADER && !may_be_block)
        return COG_AGAIN;
    walk->found = cog_read_unit(walk, address);
    return walk->found || !may_be_block ? COG_STOP : COG_AGAIN;
}

/* Fills walk->unit from the code that holds `pc`. */
COG_ROUTINE int cog_find_unit(struct cog_walk *walk, u64 pc)
{
    if (!walk || !in_method_zone(walk, pc))
        return false;
    walk->cursor = pc & ~(WORD - 1);
    walk->found = false;
    walk->scan.size = 0;
    cog_host_repeat(walk, MAX_METHOD_WORDS, scan_back_for_header);
    return walk->found && cog_unit_holds(&walk->unit, pc);
}

static long scan_for_frame_start(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    typedef u32 __attribute__((may_alias, aligned(1))) packed_bytes;
    u64 offset = cog_at_most(index, sizeof walk->scan.words - sizeof(packed_bytes));
    if (offset + sizeof(packed_bytes) > walk->scan.size)
        return COG_STOP;
    walk->found = starts_frame(*(const packed_bytes *)((const u8 *)walk->scan.words + offset));
    return walk->found ? COG_STOP : COG_AGAIN;
}

/* Whether walk->unit, running at `pc`, has set the frame pointer to a frame of its own. */
COG_ROUTINE int cog_unit_has_frame(struct cog_walk *walk, u64 pc)
{
    if (!walk)
        return false;
    const struct cog_unit *unit = &walk->unit;
    bool in_block_dispatch = unit->header.block_entry_offset && pc - unit->home >= unit->header.block_entry_offset;
    if (in_block_dispatch)
        return false;
    u64 stack_check = unit->address + cog_method_stack_check_offset(unit->flags);
    walk->found = false;
    if (pc < stack_check && cog_window_fill(walk, &walk->scan, pc, stack_check))
        cog_host_repeat(walk, MAX_PROLOGUE_BYTES, scan_for_frame_start);
    return !walk->found;
}

/* A SmallInteger on the stack can look like an address in the code zone, so these look for the call as well. */

COG_INLINE bool returns_from_trampoline(struct cog_walk *walk, u64 address)
{
    return in_method_zone(walk, address) && in_trampolines(walk, call_target(cog_word(walk, address - WORD), address));
}

COG_ROUTINE int cog_returns_from_c(struct cog_walk *walk, u64 address)
{
    if (!walk)
        return false;
    u64 before = cog_word(walk, address - WORD), target = call_target(before, address);
    return target ? !in_code_zone(walk, target) || ends_indirect_call(before) : ends_indirect_call(before);
}
