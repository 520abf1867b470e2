/* Keeps some counts of a VM's heap, and compares the two that say most about a leak. Only a full collection removes old
 * garbage, so counts taken just after one, which are called clean, are preferred. */
#pragma once

#include "cog/heap/census.h"

#include <stdint.h>

struct heap_count {
    struct cog_census census;
    uint64_t time_ns; /* steady time */
    bool follows_full_gc;
};

/* A zeroed struct has no counts yet. */
struct heap_growth {
    struct heap_count first, first_clean, last_clean, last;
};

/* Takes over the count, which is newer than the others. The first is not a clean one. */
void heap_growth_add(struct heap_growth *growth, const struct heap_count *count);

/* The newest count after the first; its time is 0 if there is none. */
const struct heap_count *heap_growth_newest(const struct heap_growth *growth);

struct class_growth {
    const char *name;
    struct cog_amount amount; /* at the later count */
    int64_t instances, bytes;
};

/* A comparison points into its heap_growth, which must outlive it. */
struct heap_comparison {
    const struct heap_count *before, *after;
    bool leaves_out_eden;               /* because scavenges have shown it to be mostly garbage */
    ARRAY(struct class_growth) classes; /* those that changed, the most bytes gained first */
};

/* Returns false until there are two counts. */
bool heap_growth_compare(const struct heap_growth *growth, struct heap_comparison *comparison);
void heap_growth_free(struct heap_growth *growth);
