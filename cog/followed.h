/* The table of one VM's objects that cog/following.h follows. */
#pragma once

#include "cog/fates.h"
#include "cog/types.h"

enum {
    COG_MAX_FOLLOWED = 1 << 15
};

/* The entries of the VM's functions at which objects are looked at. */
enum cog_collector_step {
    COG_BEFORE_SCAVENGE,   /* nothing has moved yet */
    COG_BEFORE_COMPACTION, /* a full collection has marked and scavenged */
    COG_BEFORE_MOVING,     /* it has planned where objects go; this may repeat, or be left out */
    COG_AFTER_COLLECTION,
    COG_COLLECTOR_STEPS,
};

/* The addresses of the VM's globals. */
struct cog_collector {
    u64 scavenges, full_collections, first_mobile, last_mobile, free_lists;
    u64 memory_map, perm_start_offset; /* Pharo's; it makes perm space only once that is needed */
};

struct cog_followed_object {
    u64 id, oop;
    u32 shape;        /* header_shape() */
    u8 fate, told;    /* enum cog_fate */
    bool is_expected; /* `oop` is a free chunk that it is about to be made in, and `shape` its size in words */
};

enum cog_pass_task {
    COG_CHECK_YOUNG = 1 << 0,
    COG_JUDGE_YOUNG = 1 << 1,
    COG_DROP_YOUNG = 1 << 2,
    COG_JUDGE_OLD = 1 << 3,
    COG_MOVE_OLD = 1 << 4,
    COG_DROP_OLD = 1 << 5,
};

/* Zeroed at first, but for what the host sets. */
struct cog_followed {
    /* The host sets these; `old_start` before it adds an object. */
    struct cog_collector collector;
    u64 old_start;
    u32 slot; /* only the host reads it */

    u32 count;
    u32 settled; /* so many at the start are old, and their fate has been told: a scavenge skips them */
    u32 untold;  /* after the last pass */
    u32 last_expected;
    u64 scavenges, full_collections; /* the VM's counts, as far as its collections have been followed */
    bool is_scavenging, is_compacting, has_moved;

    /* An allocation that found no room in old space, and will be tried again. */
    u64 failed_id, failed_bytes;

    /* The variables of a pass. */
    u32 tasks, pass_start, kept;
    u64 first_mobile, last_mobile;

    struct cog_followed_object objects[COG_MAX_FOLLOWED]; /* the oldest first */
};
