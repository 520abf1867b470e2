/* The counters in the heading of `top`: the latest levels, and rates over the table's window, summed over its VMs. */
#pragma once

#include "daemon/serve/recording.h"

#include <cJSON.h>

struct watched_vm;

/* Set `window` in a zeroed one. */
struct top_counters {
    uint32_t window; /* in tables; 0 for all of them */
    ARRAY(struct watched_vm) vms;
};

/* Once at the start, and once for each table. */
void top_counters_note(struct top_counters *counters, const struct recording_progress *progress);
cJSON *top_counters_json(const struct top_counters *counters);
void top_counters_free(struct top_counters *counters);
