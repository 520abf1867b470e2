/* Counts samples by their weights. A lost one is not among those taken. */
#pragma once

#include "daemon/engine/sample.h"

static inline void sample_counts_add(struct sample_counts *counts, uint64_t weight, uint16_t flags)
{
    if (flags & SAMPLE_LOST) {
        counts->lost += weight;
        return;
    }
    counts->taken += weight;
    counts->incomplete += flags & SAMPLE_INCOMPLETE ? weight : 0;
    counts->truncated += flags & SAMPLE_TRUNCATED ? weight : 0;
}

static inline struct sample_counts sample_counts_of(const struct profile *profile)
{
    struct sample_counts counts = {0};
    ARRAY_FOREACH (sample, &profile->samples)
        sample_counts_add(&counts, sample->weight, sample->flags);
    return counts;
}
