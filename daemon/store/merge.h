/* Rewrites a segment with coarser windows: equal samples within a window become one, without time and CPU. */
#pragma once

#include "daemon/store/block.h"
#include "util/map.h"

/* These numbers are stored on disk, so they must not change. */
enum segment_level {
    LEVEL_EXACT,
    LEVEL_MINUTES,
    LEVEL_COARSE, /* ten minutes, with rare stacks thinned */
    LEVEL_COUNT,
    LEVEL_ASKED_DUMPS = 10, /* not on the way from fine to coarse: see asked_dumps.c */
};

struct merged_segment {
    struct packed_blocks blocks;
    struct map methods; /* the numbers of those that it still has, as keys */
};

/* Returns false if `blocks` are damaged; `merged` then holds what came before the damage. */
bool merge_segment(const struct packed_blocks *blocks, enum segment_level level, struct merged_segment *merged);
void merged_segment_free(struct merged_segment *merged);
