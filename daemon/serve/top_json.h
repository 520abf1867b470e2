#pragma once

#include "daemon/record/recording.h"
#include "daemon/record/top_counters.h"
#include "daemon/record/top_table.h"

#include <stdio.h>

struct top_source {
    const struct top_table *table;
    const struct top_counters *counters;
    const struct recording_progress *progress; /* of the recording that the table was made from */
    uint32_t row_limit;
    const struct caller *caller;
};

/* One table as docs/api.md shows it, on one line. It goes out row by row, so a slow client keeps no copy in memory. */
void top_json_write(FILE *out, const struct top_source *source);
