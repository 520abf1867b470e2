/* Reads words and objects, and tells the VM's zones apart. */
#pragma once

#include "cog/walk/state.h"

enum {
    MAX_FORWARDERS = 4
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
    bool is_object = oop % WORD == 0;
    for (int hops = 0; hops < MAX_FORWARDERS && is_pointer(oop); hops++) {
        if (!cog_host_read(walk, &walk->header, WORD, oop))
            break;
        if (header_class_index(walk->header) != CLASS_INDEX_FORWARDER)
            return oop;
        oop = cog_word(walk, slot_address(oop, 0));
    }
    walk->header = 0;
    walk->has_missed_object |= is_object;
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

COG_INLINE struct cog_memo *cog_memo_for(struct cog_walk *walk, u64 address)
{
    return &walk->memos[address * 0x9E3779B97F4A7C15 >> (64 - COG_MEMO_BITS)];
}

COG_INLINE bool cog_is_collecting(const struct cog_walk *walk)
{
    return walk->global[COG_GC_MODE] | walk->global[COG_GC_PHASE];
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
    return in_range(address, walk->global[COG_STACK_ZONE_START] + 1, walk->global[COG_PAGES]);
}

COG_INLINE u64 cog_page_size(const struct cog_walk *walk)
{
    return walk->global[COG_FIRST_PAGE_END] - walk->global[COG_STACK_ZONE_START];
}

COG_INLINE bool in_interpreter(const struct cog_walk *walk, u64 pc)
{
    return in_range(pc, walk->target.interpret_start, walk->target.interpret_end);
}
