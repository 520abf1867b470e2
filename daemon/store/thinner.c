#include "daemon/store/thinner.h"

/* Not seeded, so that the same query gives the same profile. */
static uint64_t random_below(struct thinner *thinner, uint64_t limit)
{
    thinner->random = thinner->random * 6364136223846793005ULL + 1442695040888963407ULL;
    return (__uint128_t)thinner->random * limit >> 64;
}

const struct stored_sample *thinner_add(struct thinner *thinner, const struct stored_sample *sample)
{
    /* Lost samples are never thinned: they share one tiny stack, and their count must stay exact. */
    if (sample->weight >= thinner->stride || sample->flags & SAMPLE_LOST)
        return sample;

    if (!thinner->run_weight)
        thinner->run_start_ns = sample->time_ns;
    thinner->run_weight += sample->weight;
    if (random_below(thinner, thinner->run_weight) < sample->weight) {
        ARRAY_RESERVE(&thinner->drawn_frames, sample->depth);
        thinner->drawn = *sample;
        thinner->drawn.frames = memcpy(thinner->drawn_frames.items, sample->frames, sample->depth * sizeof(uint32_t));
    }
    return thinner->run_weight >= thinner->stride ? thinner_finish(thinner) : NULL;
}

const struct stored_sample *thinner_finish(struct thinner *thinner)
{
    if (!thinner->run_weight)
        return NULL;
    thinner->drawn.weight = thinner->run_weight;
    thinner->drawn.time_ns = thinner->run_start_ns;
    thinner->run_weight = 0;
    return &thinner->drawn;
}

void thinner_free(struct thinner *thinner)
{
    ARRAY_FREE(&thinner->drawn_frames);
}
