/* Knows where a VM's Processes are. The VM lists only the runnable ones, so this scans the heap; keep it, and later
 * updates read only what has changed. */
#pragma once

#include "cog/heap/classes.h"
#include "cog/heap/scan.h"

enum {
    COG_MAX_PROCESS_OBJECTS = 1 << 18 /* in each space, terminated ones included */
};

/* A Process that is on a list is alive. Only its stack tells whether another one is suspended or has terminated. */
enum cog_life {
    COG_ALIVE,
    COG_MAYBE_ALIVE,
    COG_TERMINATED,
};

struct cog_found_process {
    u64 oop : 56;
    u64 life : 8; /* enum cog_life, when it was last seen; whoever reads the Process updates it */
};

struct cog_process_count {
    u32 alive, maybe_alive;
};

static inline void cog_process_count_add(struct cog_process_count *count, enum cog_life life)
{
    count->alive += life == COG_ALIVE;
    count->maybe_alive += life == COG_MAYBE_ALIVE;
}

struct cog_process_finder {
    struct cog_scan scan; /* first, so that its callbacks find the rest */
    ARRAY(struct cog_found_process)
    found[COG_SPACE_COUNT];                           /* the old ones are only added to while `generation` stays */
    struct cog_process_count excess[COG_SPACE_COUNT]; /* past COG_MAX_PROCESS_OBJECTS */
    u64 generation;

    u64 nil;
    struct cog_reader *reader;
    struct cog_epoch judging_epoch;
    struct spur_object process_class; /* in that epoch; or none yet */
    ARRAY(u8) verdicts;               /* by class index */
    ARRAY(u32) old_classes;           /* the class index for each of the old ones */
};

struct cog_process_finder *cog_process_finder_new(void);
void cog_process_finder_free(struct cog_process_finder *finder);

/* As cog_scan_update(). */
bool cog_process_finder_update(struct cog_process_finder *finder, struct cog_reader *reader, enum cog_reach reach);

/* Whether an object with this header is of a class that has been found to be Process, or below it. */
bool cog_process_finder_recognises(const struct cog_process_finder *finder, u64 header);
