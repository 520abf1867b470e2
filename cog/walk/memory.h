/* Reads words, objects and globals, and tells the VM's zones apart. */
#pragma once

#include "cog/walk/state.h"

enum {
    MAX_FORWARDERS = 4,
    /* A class can be renamed and a method changed in place, which no counter shows. So names also expire, every 8 s. */
    NAME_LIFETIME_SHIFT = 33,
};

/* 0 if it cannot be read. */
COG_INLINE u64 cog_word(struct cog_walk *walk, u64 address)
{
    u64 word = 0;
    cog_host_read(walk, &word, sizeof word, address);
    return word;
}

/* The object behind any forwarders, with its header in walk->header; 0 if `oop` is none. */
COG_ROUTINE u64 cog_follow(struct cog_walk *walk, u64 oop)
{
    if (!walk)
        return 0;
    for (int hops = 0; hops < MAX_FORWARDERS && is_pointer(oop); hops++) {
        if (!cog_host_read(walk, &walk->header, WORD, oop))
            break;
        if (header_class_index(walk->header) != CLASS_INDEX_FORWARDER)
            return oop;
        oop = cog_word(walk, slot_address(oop, 0));
    }
    walk->header = 0;
    return 0;
}

COG_INLINE u64 cog_slot(struct cog_walk *walk, u64 oop, u64 index)
{
    return oop ? cog_follow(walk, cog_word(walk, slot_address(oop, index))) : 0;
}

/* Whether the object that cog_follow() last returned has that slot, and a pointer in it. */
COG_INLINE bool cog_has_slot(const struct cog_walk *walk, u64 index)
{
    return header_format(walk->header) <= FORMAT_LAST_POINTERS && index < header_slots(walk->header);
}

/* Copies from `start` to `end`, or as much of that as fits. */
COG_INLINE bool cog_window_fill(struct cog_walk *walk, struct cog_window *window, u64 start, u64 end)
{
    u64 size = cog_at_most(end - start, sizeof window->words);
    window->start = start;
    window->size = start < end && cog_host_read(walk, window->words, size, start) ? size : 0;
    return window->size > 0;
}

COG_INLINE bool cog_window_has(const struct cog_window *window, u64 address)
{
    return address - window->start < window->size;
}

/* 0 outside the window. */
COG_INLINE u64 cog_peek(const struct cog_window *window, u64 address)
{
    u64 offset = address - window->start;
    return offset < window->size ? window->words[offset / WORD % COG_WINDOW_WORDS] : 0;
}

COG_INLINE u64 cog_mix(u64 hash, u64 word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15;
    hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93;
    return hash ^ hash >> 32;
}

static long read_span(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    const struct cog_span *span = &walk->target.spans[cog_at_most(index, COG_WALK_GLOBAL_COUNT - 1)];
    u8 *to = walk->span_bytes + span->at % COG_SPAN_BYTES;
    /* A global that the VM has not touched yet may have no page, and is 0. */
    cog_host_read(walk, to, cog_at_most(span->size, COG_MAX_SPAN), span->address);
    return COG_AGAIN;
}

static long extract_global(u32 index, struct cog_loop *loop)
{
    struct cog_walk *walk = loop->walk;
    u64 global = cog_at_most(index, COG_WALK_GLOBAL_COUNT - 1), size = walk->target.globals[global].size;
    typedef u64 __attribute__((may_alias, aligned(1))) packed_word;
    u64 word = *(const packed_word *)(walk->span_bytes + walk->target.globals[global].at % COG_SPAN_BYTES);
    walk->global[global] = size >= WORD ? word : word & ((1ULL << 8 * size) - 1);
    return COG_AGAIN;
}

/* An address names one object only until objects move: old ones in a full collection, young ones in any. A full
 * collection scavenges twice without counting, so during one a young address holds for this walk alone. */
COG_INLINE void cog_read_globals(struct cog_walk *walk)
{
    cog_host_repeat(walk, cog_at_most(walk->target.span_count, COG_WALK_GLOBAL_COUNT), read_span);
    cog_host_repeat(walk, COG_WALK_GLOBAL_COUNT, extract_global);

    u64 epoch = cog_mix(walk->salt + (walk->time_ns >> NAME_LIFETIME_SHIFT), walk->global[COG_FULL_GCS]);
    walk->old_epoch = cog_mix(epoch, walk->global[COG_COMPACT_PASSES]);
    walk->code_epoch = 0;
    bool collecting = (walk->global[COG_GC_MODE] | walk->global[COG_GC_PHASE]) != 0;
    walk->young_epoch = cog_mix(walk->old_epoch, collecting ? walk->time_ns : walk->global[COG_SCAVENGES]);
}

COG_INLINE struct cog_memo *cog_memo_for(struct cog_walk *walk, u64 address)
{
    return walk->has_memos ? cog_host_memo(walk, (address * 0x9E3779B97F4A7C15 >> 40) % COG_MEMOS) : 0;
}

/* Code moves in a compaction, and is thrown away by a primitive that first divorces every stack page. Neither has
 * counted while it is under way, so this is only for a walk that did not catch the VM in its run-time. */
COG_INLINE void cog_trust_code_memos(struct cog_walk *walk)
{
    if (walk->target.globals[COG_PAGE_DIVORCES].size)
        walk->code_epoch =
            cog_mix(cog_mix(walk->old_epoch, walk->global[COG_CODE_COMPACTIONS]), walk->global[COG_PAGE_DIVORCES]);
}

COG_INLINE bool in_range(u64 address, u64 start, u64 end)
{
    return address >= start && address < end;
}

COG_INLINE bool in_code_zone(const struct cog_walk *walk, u64 address)
{
    return in_range(address, walk->global[COG_CODE_BASE], walk->global[COG_CODE_LIMIT]);
}

COG_INLINE bool in_trampolines(const struct cog_walk *walk, u64 address)
{
    return in_range(address, walk->global[COG_CODE_BASE], walk->global[COG_METHOD_ZONE_BASE]);
}

COG_INLINE bool in_method_zone(const struct cog_walk *walk, u64 address)
{
    return in_range(address, walk->global[COG_METHOD_ZONE_BASE], walk->global[COG_CODE_LIMIT]);
}

COG_INLINE bool in_stack_zone(const struct cog_walk *walk, u64 address)
{
    return in_range(address, walk->global[COG_STACK_BASE_PLUS_1], walk->global[COG_PAGES]);
}

COG_INLINE bool in_interpreter(const struct cog_walk *walk, u64 pc)
{
    return in_range(pc, walk->target.interpret_start, walk->target.interpret_end);
}
