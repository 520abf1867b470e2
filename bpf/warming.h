/* At a low rate, all that a sample needs has left the processor's caches, and each read of the VM waits for the misses
 * before it. BPF cannot prefetch, but the misses of plain loads in a row overlap. */
#pragma once

#include "bpf/maps.h"

enum {
    CACHE_LINE_BYTES = 64,
    USUAL_RECORD_BYTES = 512,
    USUAL_SMALL_READ = 256,
};

static __always_inline void touch(const volatile void *start, u32 size)
{
#pragma unroll
    for (u32 at = 0; at < size; at += CACHE_LINE_BYTES)
        (void)((const volatile u8 *)start)[at];
}

/* It takes the VM to be that of this CPU's last sample, so that it need not wait for the look-up. */
static __always_inline void warm_caches(void)
{
    const struct lane *lane = own_lane();
    if (!lane)
        return;
    u32 slot = lane->header.slot, share = lane->header.share, table = lane->walk.name_table;
    touch(lane, __builtin_offsetof(struct lane, walk.frames) + 1);
    touch(&lane->walk.scan, USUAL_SMALL_READ);
    touch(lane->walk.span_bytes, USUAL_SMALL_READ);
    touch(&lane->header, USUAL_RECORD_BYTES);
    const struct vm_slot *vm = bpf_map_lookup_elem(&vm_slots, &slot);
    if (vm) {
        touch(vm, 1);
        touch(&vm->name_table, USUAL_SMALL_READ);
    }
    const u64 *own_bytes = bpf_map_lookup_elem(&ring_shares, &share);
    if (own_bytes)
        touch(own_bytes, 1);
    const struct cog_caches *caches = bpf_map_lookup_elem(&name_tables, &table);
    if (caches)
        touch(caches->classes, 1);
    bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA);
}
