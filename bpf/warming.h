/* At a low rate, all that a sample needs has left the processor's caches, and each read of the VM waits for the misses
 * before it. BPF cannot prefetch, but the misses of plain loads in a row overlap. */
#pragma once

#include "bpf/maps.h"

enum {
    CACHE_LINE_BYTES = 64,
    USUAL_PAGE_USE = 2048, /* of a stack page */
    USUAL_RECORD_BYTES = 512,
    USUAL_SMALL_READ = 256,
};

static __always_inline void touch(const volatile void *start, u32 size, u32 step)
{
#pragma unroll
    for (u32 at = 0; at < size; at += step)
        (void)((const volatile u8 *)start)[at];
}

static __always_inline void warm_caches(const struct lane *lane, const struct vm_slot *vm)
{
    touch(lane, __builtin_offsetof(struct lane, walk.frames) + USUAL_PAGE_USE, CACHE_LINE_BYTES);
    touch(&vm->name_table, USUAL_SMALL_READ, CACHE_LINE_BYTES);
    touch(&lane->walk.scan, USUAL_SMALL_READ, CACHE_LINE_BYTES);
    touch(lane->walk.span_bytes, USUAL_SMALL_READ, CACHE_LINE_BYTES);
    touch(&lane->header, USUAL_RECORD_BYTES, CACHE_LINE_BYTES);

    /* Of the tables, only the translations of their pages. */
    touch(lane->walk.memos, sizeof lane->walk.memos, MEMORY_PAGE_SIZE);
    u32 table = vm->name_table, share = vm->share;
    const struct cog_caches *caches = bpf_map_lookup_elem(&name_tables, &table);
    if (caches)
        touch(caches, sizeof *caches, MEMORY_PAGE_SIZE);

    const u64 *own_bytes = bpf_map_lookup_elem(&ring_shares, &share);
    if (own_bytes)
        touch(own_bytes, 1, 1);
    bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
}
