/* Alloc mode: what a hit of a watchpoint is worth. daemon/inspect/allocations.c places them, and gives the method. */
#pragma once

#include "bpf/sample.h"

enum {
    MAX_YOUNG_OBJECT_BYTES = (1 << 19) + 16,
    DENSITY_SHIFT = 52,
};

/* One over the chance, for each byte, that any watch lies at that offset. */
static __always_inline u64 bytes_for_hit(const struct allocation_watches *watches, u64 offset)
{
    u64 density = 0, size = watches->eden_size;
    for (int i = 0; i < EDEN_WATCHES; i++) {
        const struct eden_watch *watch = &watches->eden[i];
        if ((offset + size - watch->from) % size < watch->width)
            density += (1ULL << DENSITY_SHIFT) / watch->width;
    }
    return density ? (1ULL << DENSITY_SHIFT) / density : 0;
}

/* The first write to a word in each filling of eden is its allocation. Later ones change an object that exists. */
static __always_inline u64 take_eden_hit(struct allocation_watches *watches, struct cog_walk *walk, u64 address)
{
    u64 cycle = eden_cycle(walk->global[COG_SCAVENGES], walk->global[COG_FULL_GCS]);
    u64 distance = cog_word(walk, watches->free_start_address) - address + MAX_YOUNG_OBJECT_BYTES;
    bool is_first = false;
    for (int i = 0; i < EDEN_WATCHES; i++) {
        struct eden_watch *watch = &watches->eden[i];
        if (watch->address == address && watch->spent_cycle != cycle) {
            watch->spent_cycle = cycle;
            is_first = true;
        }
    }
    return is_first && distance <= 2ULL * MAX_YOUNG_OBJECT_BYTES ? bytes_for_hit(watches, address - watches->eden_start)
                                                                 : 0;
}

/* An allocation that fails gives its bytes back, and is tried again after a collection. It counts once. */
static __always_inline u64 take_old_hit(struct allocation_watches *watches, struct cog_walk *walk, bool is_collecting)
{
    s64 left = (s64)cog_word(walk, watches->free_old_address), taken = watches->free_old_bytes - left;
    watches->free_old_bytes = left;
    watches->old_cycle = is_collecting ? 0 : eden_cycle(walk->global[COG_SCAVENGES], walk->global[COG_FULL_GCS]);
    watches->old_hits++;
    if (taken < 0 && taken == -watches->last_taken)
        watches->given_back = watches->last_taken;
    watches->last_taken = taken > 0 && left >= 0 && !is_collecting ? taken : 0;
    if (!watches->last_taken || watches->last_taken != watches->given_back)
        return watches->last_taken;
    watches->given_back = 0;
    return 0;
}

SEC("?perf_event")
int on_watchpoint(struct bpf_perf_event_data *event)
{
    u16 slot;
    struct vm_slot *vm = find_vm(current_pid(), &slot);
    struct lane *lane = vm ? begin_sample(vm, slot, CAUSE_ALLOCATION) : NULL;
    if (!lane)
        return 1;
    struct cog_walk *walk = &lane->walk;
    bool is_collecting = cog_is_collecting(walk);
    if (event->addr == vm->watches.free_old_address)
        lane->header.amount = take_old_hit(&vm->watches, walk, is_collecting);
    else if (!is_collecting)
        lane->header.amount = take_eden_hit(&vm->watches, walk, event->addr);
    if (lane->header.amount) {
        add_stack(lane, vm, event, false);
        if (!send_lane(lane, vm, RECORD_SAMPLE))
            count_unsent(vm, MEASURE_BYTES, lane->header.amount);
    }
    /* So that the hit counts toward its watchpoint's limit. */
    return 1;
}
