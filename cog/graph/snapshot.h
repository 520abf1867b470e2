/* Copies of some of a VM's pages, through which the rest of its memory shows. Set `source` and call
 * cog_snapshot_begin(). It must stay where it is. */
#pragma once

#include "cog/memory.h"
#include "cog/x86_64.h"
#include "util/array.h"
#include "util/map.h"

struct cog_snapshot {
    struct cog_memory memory; /* first, so that its callback finds the rest */
    struct cog_memory *source;
    u64 hidden_start, hidden_end; /* what does not show through, as it will have moved */
    bool is_growing;              /* a read copies the pages that it touches */
    bool is_full;                 /* it was to hold more than it may */

    ARRAY(u64) numbers; /* of the pages */
    ARRAY(u8) bytes;
    struct map index_by_number; /* + 1 */
};

/* Leaves it empty and growing. */
void cog_snapshot_begin(struct cog_snapshot *snapshot);
void cog_snapshot_clear(struct cog_snapshot *snapshot);

/* Copies the pages of that range, also those that it has already. */
bool cog_snapshot_refresh(struct cog_snapshot *snapshot, u64 start, u64 end);
/* Begins `second` anew, with a later copy of the first `count` pages of `first`, which then shows through it.
 * Neither grows afterwards. */
bool cog_snapshot_repeat(struct cog_snapshot *second, struct cog_snapshot *first, size_t count);
