/* Turns one VM's readings into the counters of a profile. */
#pragma once

#include "cog/counters.h"
#include "profile/profile.h"

/* Start with a zeroed series, and set `profile` and `track`. */
struct counter_series {
    struct profile *profile;
    uint32_t track;

    struct counter_reading previous;
    uint32_t places[COUNTER_COUNT]; /* each one's index in the profile's counters + 1, or 0 */
};

/* The track of a VM's main thread, which does its collections. */
uint32_t counter_series_track(struct profile *profile, const char *vm_id, const char *image, uint32_t pid);

/* A reading that is not later than the previous one is left out. */
void counter_series_add(struct counter_series *series, const struct counter_reading *reading);
