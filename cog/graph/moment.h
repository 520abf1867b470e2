/* The part of a heap that cannot be read at leisure: young objects, old ones that point to them, and the stacks. It is
 * copied twice between two scavenges, and only then looked at. A zeroed moment is empty; it must stay where it is. */
#pragma once

#include "cog/graph/frames.h"
#include "cog/graph/snapshot.h"

struct cog_address_list {
    ARRAY(u64) all;
};

/* What a moment leaves out, so as to fit between two scavenges. Each includes the ones before it. */
enum cog_haste {
    COG_LEISURELY,
    COG_SKIPS_LARGE, /* old objects of more than COG_LARGE_OBJECT bytes, and the second copy of the young ones */
    COG_CUTS_EDEN,   /* all but its very start */
    COG_SKIPS_YOUNG, /* all objects: it has only the stacks */
};

struct cog_moment {
    struct cog_snapshot first, second;
    struct cog_vm vm; /* as `first` shows it */
    struct cog_epoch epoch;
    struct cog_range past, eden;
    struct cog_live_frames frames;
    struct spur_object running;  /* the Process of the running frames; none if it changed meanwhile */
    bool has_switched;           /* from one Process to another, at any time during the first copy */
    struct cog_address_list old; /* the old objects that were copied */

    enum cog_haste haste;
    struct cog_address_list skipped; /* the old objects that it left out for that */
};

enum {
    COG_LARGE_OBJECT = 1 << 20
};

/* Copies also the old objects that are `wanted`. Returns false if objects moved meanwhile, or the reader gave up. */
bool cog_moment_take(struct cog_moment *moment, struct cog_reader *reader, const struct cog_address_list *wanted);
void cog_moment_clear(struct cog_moment *moment);
