/* Turns one VM's readings into markers for its scavenges, full collections and code compactions.
 *
 * The VM counts each kind and sums its lengths, but keeps the times of the latest collection only. That one gets an
 * exact marker. The others of a kind between two readings share one, as long as all of them together, so the markers'
 * counts and lengths always add up to the VM's own. */
#pragma once

#include "cog/counters.h"
#include "profile/profile.h"

/* Start with a zeroed watch. */
struct collection_watch {
    struct counter_reading marked; /* the totals that have their markers, and the time of the last reading */
    uint64_t running_since_ns;     /* the start of a full collection that ran during that reading, or 0 */
};

void collection_watch_add(struct collection_watch *watch, const struct counter_reading *reading,
                          const struct cog_last_collection *last, struct profile *profile, uint32_t track);
