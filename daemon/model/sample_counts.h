/* In CPU mode a sample counts as its weight, and in the other modes as one. A lost sample does not count as taken. */
#pragma once

#include "daemon/model/sample.h"

static inline void sample_counts_add(struct sample_counts *counts, enum profile_mode mode, uint64_t weight,
                                     uint16_t flags)
{
    weight = mode == PROFILE_CPU ? weight : 1;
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
        sample_counts_add(&counts, profile->mode, sample->weight, sample->flags);
    return counts;
}
