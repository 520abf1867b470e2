/* The VM's own statistics, as an image gets them from `vmParameterAt:`. */
#pragma once

#include "cog/types.h"

struct cog_vm;

/* The store keeps these numbers: add only at the end. The first three are levels, and the rest totals. */
enum counter {
    COUNTER_RESIDENT,  /* bytes; only the kernel knows them, so the caller fills them in */
    COUNTER_HEAP_SIZE, /* bytes of old space and perm space */
    COUNTER_HEAP_USED, /* those of them that are not free */
    COUNTER_ALLOCATED, /* bytes */
    COUNTER_SCAVENGES,
    COUNTER_SCAVENGE_US,
    COUNTER_FULL_GCS,
    COUNTER_FULL_GC_US,
    COUNTER_CODE_COMPACTIONS,
    COUNTER_CODE_COMPACTION_US,
    COUNTER_PROCESS_SWITCHES,
    COUNTER_COUNT,
};

static inline bool counter_is_level(enum counter counter)
{
    return counter <= COUNTER_HEAP_USED;
}

struct counter_reading {
    u64 time_ns; /* by the caller's clock; 0 if there has been no reading */
    u32 known;   /* a bit for each counter that has a value */
    u64 values[COUNTER_COUNT];
};

static inline bool reading_has(const struct counter_reading *reading, enum counter counter)
{
    return reading->known >> counter & 1;
}

/* What the VM remembers of its latest collections. Times are Unix time, or 0. */
struct cog_last_collection {
    u64 start_ns; /* past `end_ns` while one runs */
    u64 end_ns;
    u64 scavenge_ns; /* the length of the last scavenge that has ended */
    bool is_in_full_gc;
};

/* Brings `reading` up to date, apart from its time. A collection leaves the heap's sizes in disorder while it
 * runs, so they then stay as they were. False, with nothing changed, if the VM cannot be read. */
bool cog_counters_read(const struct cog_vm *vm, struct counter_reading *reading, struct cog_last_collection *last);
