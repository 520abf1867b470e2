/* The tables `segments` and `blocks`: the code that all kinds of segment share, and that for CPU samples. Queries skip
 * a segment of an unknown kind, but retention still drops it. */
#pragma once

#include "daemon/store/intake.h"
#include "daemon/store/merge.h"
#include "daemon/store/vm_table.h"
#include "util/clock.h"

#define SEGMENT_MAX_SPAN_NS (3600 * NS_PER_S)

enum segment_kind {
    SEGMENT_SAMPLES,
    SEGMENT_COUNTERS,
    SEGMENT_DUMPS,
};

/* What a row takes beyond its blobs: numbers, index entries and unused space. */
enum {
    BLOCK_OVERHEAD = 80,
    SEGMENT_OVERHEAD = 200,
};

struct segment {
    int64_t row, vm;
    enum segment_level level;
    uint32_t rate_hz;
    struct block_span span;
    uint64_t bytes;
    uint32_t uid;
};

struct segments {
    ARRAY(struct segment) all, counters, dumps; /* `all` has only the segments of samples */
    size_t vm_count;                            /* that the query accepts, with or without samples */
};

void segments_free(struct segments *segments);

/* Adds an empty segment, and returns its row. */
int64_t segment_table_begin(struct database *database, enum segment_kind kind, enum segment_level level, int64_t vm,
                            uint32_t uid, uint32_t rate_hz, uint64_t start_ns);

/* Returns about how many bytes the block takes on disk. */
uint64_t segment_table_insert_block(struct database *database, int64_t segment, const struct packed_block *packed);

/* Block 0 begins a segment. A later one is left out, with false, if its segment has been merged or dropped. */
bool segment_table_append(struct database *database, struct block_packer *packer, int64_t vm, uint32_t rate_hz,
                          const struct queued_block *queued, struct segment_tail *tail);

/* Finds the segments that overlap the query's range, sorted by their start. */
void segment_table_select(struct database *database, const struct history_query *query, struct segments *found);

/* The latest end of the user's samples and counters that is within the span, or else an earlier time. */
uint64_t segment_table_last_end(struct database *database, uint32_t uid, struct span span);

/* The blocks from the first to the last one that starts before `to_ns`. */
void segment_table_load(struct database *database, int64_t row, uint64_t to_ns, struct packed_blocks *blocks);

/* Appends the counts of the segment by minute, or those of its blocks within the range by second. */
void segment_table_load_minutes(struct database *database, int64_t row, struct activity *minutes);
void segment_table_load_seconds(struct database *database, int64_t row, uint64_t from_ns, uint64_t to_ns,
                                struct activity *seconds);

void segment_table_replace(struct database *database, int64_t row, enum segment_level level,
                           const struct merged_segment *merged);

/* The part of its bytes that a query without details passes over. */
uint64_t segment_table_detail_bytes(struct database *database, int64_t row);
