/* Alloc and retained mode: what a hit of a watchpoint is worth, and which object it is of. daemon/inspect/allocations.c
 * places them, and gives the method. */
#pragma once

#include "bpf/fates.h"
#include "cog/walk/new_object.h"

enum {
    OBJECT_NUMBER_BITS = 40,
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
    u64 free_start = cog_word(walk, watches->free_start_address),
        distance = free_start - address + MAX_YOUNG_OBJECT_BYTES;
    if (cog_is_spilled_filling(walk, address, free_start))
        return 0;
    bool is_first = false;
    for (int i = 0; i < EDEN_WATCHES; i++) {
        struct eden_watch *watch = &watches->eden[i];
        if (watch->address == address && watch->spent_cycle != cycle) {
            watch->spent_cycle = cycle;
            is_first |= watch->width != 0;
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

static __always_inline bool can_read_objects(const struct cog_walk *walk)
{
    return !walk->lacks_globals && walk->has_ordered_zones;
}

/* The object that holds the word at `address` in eden. Or, for a hit in old space and with a table, the one that
 * `bytes` are being taken for. Its `oop` is 0 if it is not found. */
static __always_inline struct cog_followed_object find_object(struct vm_slot *vm, struct cog_walk *walk,
                                                              const struct cog_followed *table, u64 address, u64 bytes)
{
    struct cog_followed_object object = {.is_expected = address == vm->watches.free_old_address};
    if (!can_read_objects(walk))
        return object;
    if (!object.is_expected) {
        object.oop = cog_find_young_object(walk, address, cog_word(walk, vm->watches.free_start_address));
        object.shape = object.oop ? header_shape(walk->header) : 0;
    } else if (table) {
        object.oop = cog_forecast_old_chunk(walk, table->collector.free_lists, bytes);
        object.shape = bytes / WORD;
    }
    return object;
}

static __always_inline void follow(struct vm_slot *vm, struct cog_followed *table, const struct cog_walk *walk,
                                   struct cog_followed_object object)
{
    table->old_start = walk->global[COG_OLD_SPACE_START];
    cog_start_following(table, object);
    publish_counts(vm, table);
}

/* The sample was taken at the first attempt, and said that its object was not found. */
static __always_inline void follow_second_attempt(struct vm_slot *vm, struct cog_followed *table, struct cog_walk *walk)
{
    if (!table->failed_id || table->failed_bytes != (u64)vm->watches.last_taken || !cog_can_follow_more(table))
        return;
    struct cog_followed_object object = find_object(vm, walk, table, vm->watches.free_old_address, table->failed_bytes);
    if (!object.oop)
        return;
    object.id = table->failed_id;
    object.told = COG_OBJECT_NOT_FOUND;
    table->failed_id = 0;
    follow(vm, table, walk, object);
}

static __always_inline bool send_allocation(struct lane *lane, struct vm_slot *vm, void *context,
                                            const struct new_object *made)
{
    add_stack(lane, vm, context, false);
    if (vm->wants_classes || vm->wants_fates) {
        __builtin_memcpy(record_end(lane, sizeof *made), made, sizeof *made);
        lane->size += sizeof *made;
        lane->header.flags |= RECORD_HAS_OBJECT;
    }
    if (send_lane(lane, vm, RECORD_SAMPLE))
        return true;
    count_unsent(vm, MEASURE_BYTES, lane->header.amount);
    return false;
}

static __always_inline void sample_allocation(struct lane *lane, struct vm_slot *vm, struct cog_followed *table,
                                              void *context, u64 address)
{
    struct cog_walk *walk = &lane->walk;
    u64 bytes = lane->header.amount;
    struct cog_followed_object object = {0};
    if (vm->wants_classes || table)
        object = find_object(vm, walk, table, address, bytes);

    struct new_object made = {.fate = COG_BEFORE_PROBES};
    if (vm->wants_classes && can_read_objects(walk)) {
        u32 index = object.is_expected ? cog_class_of_old_object(walk, bytes) : header_class_index(object.shape);
        made.class_index = index && cog_define_class(walk, index) ? index : 0;
    }
    if (table) {
        made.fate = !cog_can_follow_more(table) ? COG_NO_ROOM_TO_FOLLOW
                    : object.oop                ? COG_UNJUDGED
                                                : COG_OBJECT_NOT_FOUND;
        if (made.fate == COG_UNJUDGED || (made.fate == COG_OBJECT_NOT_FOUND && object.is_expected))
            made.id = object.id = (vm->serial << OBJECT_NUMBER_BITS) + ++vm->objects_numbered;
    }
    if (!send_allocation(lane, vm, context, &made) || !table || !object.id)
        return;
    if (object.oop) {
        follow(vm, table, walk, object);
    } else {
        table->failed_id = object.id;
        table->failed_bytes = bytes;
    }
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
    /* A VM that saves its image has no stack page. It takes free chunks out of old space then, and makes no object. */
    bool is_collecting = cog_is_collecting(walk) || !walk->global[COG_STACK_PAGE];
    u64 address = event->addr;
    bool is_old = address == vm->watches.free_old_address;
    if (is_old)
        lane->header.amount = take_old_hit(&vm->watches, walk, is_collecting);
    else if (!is_collecting)
        lane->header.amount = take_eden_hit(&vm->watches, walk, address);

    struct cog_followed *table = vm->wants_fates ? followed_table_of(slot) : NULL;
    if (table && is_old)
        cog_confirm_expected(table);
    if (table && !is_collecting && !walk->lacks_globals) {
        cog_check_counts(table, walk->global[COG_SCAVENGES], walk->global[COG_FULL_GCS]);
        publish_counts(vm, table);
        if (is_old && !lane->header.amount)
            follow_second_attempt(vm, table, walk);
    }
    if (lane->header.amount)
        sample_allocation(lane, vm, table, event, address);
    /* So that the hit counts toward its watchpoint's limit. */
    return 1;
}
