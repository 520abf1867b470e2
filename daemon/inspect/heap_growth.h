/* Counts a VM's heap at several moments, and compares the two counts that say most about a leak. Only a full collection
 * removes old garbage, so counts taken just after one, which are called clean, are preferred. */
#pragma once

#include "cog/heap/census.h"
#include "daemon/inspect/inspection.h"

struct heap_count {
    struct cog_census census;
    uint64_t time_ns; /* steady time */
    bool follows_full_gc;
};

/* Fails as inspection_check_alive() does, or with -EAGAIN if the VM is stopped in a collection or the time ran out. */
int heap_count_take(struct heap_count *count, struct inspection *inspection, struct error *error);

/* A zeroed struct has no counts yet. */
struct heap_growth {
    struct heap_count first, first_clean, last_clean, last;
    uint64_t full_gcs_seen, rested_ns;
};

/* Call it at the start, and then every few milliseconds. After the first count, it counts only when a full collection
 * has ended, and spends at most a tenth of the time on that. */
int heap_growth_watch(struct heap_growth *growth, struct inspection *inspection, struct error *error);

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

int heap_growth_finish(struct heap_growth *growth, struct inspection *inspection, struct heap_comparison *comparison,
                       struct error *error);
void heap_growth_free(struct heap_growth *growth);
