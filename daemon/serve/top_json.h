#pragma once

#include "daemon/record/recording.h"
#include "daemon/record/top_counters.h"
#include "daemon/record/top_table.h"

#include <cJSON.h>

/* One table as docs/api.md shows it. `progress` is of the recording that the table was made from. */
cJSON *json_of_top(const struct top_table *table, const struct recording_progress *progress, uint32_t row_limit,
                   const struct caller *caller);
cJSON *json_of_top_counters(const struct top_counters *counters);
