/* The segments that hold a VM's counters. The blocks have every reading, and the segment's own row has about one a
 * minute. So a long range reads few rows, and merging a segment drops its blocks. Running totals lose nothing by
 * that. */
#pragma once

#include "daemon/store/readings.h"
#include "daemon/store/segment_table.h"

/* Continues the tail's segment where it can. A new one repeats the last reading, so that each stands alone. */
void counter_table_append(struct database *database, int64_t vm, uint64_t span_ns, const struct queued_readings *queued,
                          struct counter_tail *tail);

/* Replaces what `readings` held with the segment's readings, in order of time: about one a minute with `by_minute`, or
 * else all that are still stored. */
void counter_table_load(struct database *database, const struct segment *segment, bool by_minute,
                        struct readings *readings);

void counter_table_merge(struct database *database, int64_t row, enum segment_level level);
