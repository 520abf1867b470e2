/* The tables `segments` and `blocks`, as far as they hold CPU samples. Other kinds only take part in retention. */
#pragma once

#include "daemon/store/merge.h"
#include "daemon/store/recorder.h"
#include "daemon/store/vm_table.h"
#include "util/clock.h"

#define SEGMENT_MAX_SPAN_NS (3600 * NS_PER_S)

struct segment {
    int64_t row, vm;
    enum segment_level level;
    uint32_t rate_hz;
    struct block_span span;
    uint64_t bytes;
};

struct segments {
    ARRAY(struct segment) all;
    size_t vm_count; /* that the query accepts, with or without samples */
};

/* Block 0 begins a segment. A later one is left out, with false, if its segment has been merged or dropped. */
bool segment_table_append(struct database *database, struct block_packer *packer, int64_t vm, uint32_t rate_hz,
                          const struct queued_block *queued, struct segment_tail *tail);

/* Those that reach into the query's range, by their start. */
void segment_table_select(struct database *database, const struct history_query *query, struct segments *found);

/* The blocks from the first to the last one that starts before `to_ns`. */
void segment_table_load(struct database *database, int64_t row, uint64_t to_ns, struct packed_blocks *blocks);

/* Appends the counts of the segment by minute, or those of its blocks within the range by second. */
void segment_table_load_minutes(struct database *database, int64_t row, struct activity *minutes);
void segment_table_load_seconds(struct database *database, int64_t row, uint64_t from_ns, uint64_t to_ns,
                                struct activity *seconds);

void segment_table_replace(struct database *database, int64_t row, enum segment_level level,
                           const struct packed_blocks *blocks);
