#include "cog/counters.h"

#include "cog/objects.h"
#include "util/clock.h"
#include "util/memory.h"

#include <string.h>

enum {
    /* A system call costs more than copying this much does. */
    MAX_READ = 2048,
    BRIDGE_BYTES = 2 * WORD,
};

/* The VM's clock starts in 1901. */
#define UNIX_EPOCH_US 2177452800000000ULL

static const struct {
    enum counter counter;
    enum cog_global global;
} plain_totals[] = {
    {COUNTER_SCAVENGES, COG_SCAVENGES},
    {COUNTER_SCAVENGE_US, COG_SCAVENGE_US},
    {COUNTER_FULL_GCS, COG_FULL_GCS},
    {COUNTER_FULL_GC_US, COG_FULL_GC_US},
    {COUNTER_CODE_COMPACTIONS, COG_CODE_COMPACTIONS},
    {COUNTER_CODE_COMPACTION_US, COG_CODE_COMPACTION_US},
    {COUNTER_PROCESS_SWITCHES, COG_PROCESS_SWITCHES},
};

#define MODE_GLOBALS COG_GC_MODE, COG_GC_PHASE, COG_TENURE_CRITERION, COG_COLLECTION_START, COG_COLLECTION_END
#define HEAP_GLOBALS COG_OLD_BYTES, COG_SEGMENT_COUNT, COG_FREE_OLD_BYTES
#define ALLOCATION_GLOBALS COG_ALLOCATED_BYTES, COG_OLD_USE_AT_SCAVENGE, COG_EDEN_START, COG_EDEN_END
#define PROGRESS_GLOBALS MODE_GLOBALS, COG_SCAVENGES, COG_FULL_GCS
#define GLOBALS(...) (const enum cog_global[]){__VA_ARGS__}, COUNT_OF(((enum cog_global[]){__VA_ARGS__}))

static bool has_all(const struct cog_vm *vm, const enum cog_global *globals, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!vm->build->globals[globals[i]].address)
            return false;
    }
    return true;
}

/* Neighbours share a read, and the highest come first. Those that the VM lacks are left alone. None may be a field. */
static bool read_globals(const struct cog_vm *vm, u64 *values, const enum cog_global *globals, size_t count)
{
    const struct cog_location *symbols = vm->build->globals;
    for (u64 below = UINT64_MAX;;) {
        u64 highest = 0;
        for (size_t i = 0; i < count; i++) {
            u64 address = symbols[globals[i]].address;
            highest = address < below && address > highest ? address : highest;
        }
        if (!highest)
            return true;
        u64 lowest = highest;
        for (size_t i = 0; i < count; i++) {
            u64 address = symbols[globals[i]].address;
            lowest = address && address < lowest && highest - address <= MAX_READ - WORD ? address : lowest;
        }
        u8 bytes[MAX_READ];
        if (!vm->memory->read(vm->memory, bytes, highest - lowest + WORD, vm->bias + lowest))
            return false;
        for (size_t i = 0; i < count; i++) {
            const struct cog_location *symbol = &symbols[globals[i]];
            if (symbol->address >= lowest && symbol->address <= highest)
                memcpy(&values[globals[i]], bytes + (symbol->address - lowest),
                       symbol->size < WORD ? symbol->size : WORD);
        }
        below = lowest;
    }
}

static void set(struct counter_reading *reading, enum counter counter, u64 value)
{
    reading->known |= 1u << counter;
    reading->values[counter] = value;
}

/* The sums are those of the VM's `currentAllocatedBytes`. */
static void set_heap(const struct cog_vm *vm, struct counter_reading *reading, const u64 *values)
{
    u64 size = values[COG_OLD_BYTES];
    u64 used = size - values[COG_SEGMENT_COUNT] * BRIDGE_BYTES - values[COG_FREE_OLD_BYTES];
    if (!has_all(vm, GLOBALS(HEAP_GLOBALS)) || used > size)
        return;
    u64 perm_start = values[COG_PERM_END] ? cog_vm_global(vm, COG_PERM_START) : 0;
    u64 perm_used = values[COG_PERM_END] - perm_start;
    u64 perm_size = perm_start ? cog_vm_global(vm, COG_PERM_LIMIT) - perm_start : 0;
    if (perm_used > perm_size || perm_size > INT64_MAX)
        return;
    set(reading, COUNTER_HEAP_SIZE, size + perm_size);
    set(reading, COUNTER_HEAP_USED, size - values[COG_FREE_OLD_BYTES] + perm_used);
    u64 allocated = values[COG_ALLOCATED_BYTES] + (values[COG_EDEN_END] - values[COG_EDEN_START]) +
                    (used - values[COG_OLD_USE_AT_SCAVENGE]);
    if (has_all(vm, GLOBALS(ALLOCATION_GLOBALS)) && allocated <= INT64_MAX)
        set(reading, COUNTER_ALLOCATED, allocated);
}

static u64 mode_of(const u64 *values)
{
    return cog_gc_mode(values[COG_GC_MODE], values[COG_TENURE_CRITERION], values[COG_COLLECTION_START],
                       values[COG_COLLECTION_END]);
}

static bool is_collecting(const u64 *values)
{
    return mode_of(values) || values[COG_GC_PHASE];
}

static u64 unix_ns_of(u64 vm_us)
{
    return vm_us > UNIX_EPOCH_US ? (vm_us - UNIX_EPOCH_US) * NS_PER_US : 0;
}

bool cog_counters_read(const struct cog_vm *vm, struct counter_reading *reading, struct cog_last_collection *last)
{
    u64 values[COG_GLOBAL_COUNT] = {0}, after[COG_GLOBAL_COUNT] = {0};
    if (!read_globals(vm, values,
                      GLOBALS(HEAP_GLOBALS, ALLOCATION_GLOBALS, PROGRESS_GLOBALS, COG_SCAVENGE_US, COG_FULL_GC_US,
                              COG_CODE_COMPACTIONS, COG_CODE_COMPACTION_US, COG_PROCESS_SWITCHES, COG_GC_START_US,
                              COG_GC_END_US, COG_LAST_SCAVENGE_US, COG_PERM_END)) ||
        !read_globals(vm, after, GLOBALS(PROGRESS_GLOBALS)))
        return false;

    for (size_t i = 0; i < COUNT_OF(plain_totals); i++) {
        if (has_all(vm, &plain_totals[i].global, 1))
            set(reading, plain_totals[i].counter, values[plain_totals[i].global]);
    }
    if (!is_collecting(values) && !is_collecting(after) && values[COG_SCAVENGES] == after[COG_SCAVENGES] &&
        values[COG_FULL_GCS] == after[COG_FULL_GCS])
        set_heap(vm, reading, values);
    /* A collection begins by bringing this total up to date. */
    else if (reading_has(reading, COUNTER_ALLOCATED) &&
             values[COG_ALLOCATED_BYTES] > reading->values[COUNTER_ALLOCATED])
        set(reading, COUNTER_ALLOCATED, values[COG_ALLOCATED_BYTES]);
    *last =
        (struct cog_last_collection){unix_ns_of(values[COG_GC_START_US]), unix_ns_of(values[COG_GC_END_US]),
                                     values[COG_LAST_SCAVENGE_US] * NS_PER_US, gc_mode_may_be_full(mode_of(values))};
    return true;
}
