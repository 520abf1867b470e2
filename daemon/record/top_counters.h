/* The counters in the heading of `top`: the latest levels, and rates over the table's window, summed over its VMs. */
#pragma once

#include "daemon/model/counters/figures.h"
#include "daemon/record/recording.h"

struct counted_vm;

/* Start with a zeroed struct, and set `window`. */
struct top_counters {
    uint32_t window; /* in refreshes of the table; 0 for the whole run */
    ARRAY(struct counted_vm) vms;
};

/* Call it once at the start, and once for each refresh of the table. */
void top_counters_note(struct top_counters *counters, const struct recording_progress *progress);
struct counter_figures top_counters_sum(const struct top_counters *counters);
void top_counters_free(struct top_counters *counters);
