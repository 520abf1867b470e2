/* Thins a stream of samples without bias. Of each run that weighs `stride`, one sample is drawn, in proportion to its
 * weight, and stands for the whole run. So every stack that is left really occurred, and the total is exact. */
#pragma once

#include "daemon/store/decoder.h"

/* Start with a zeroed thinner, and set `stride`. */
struct thinner {
    uint64_t stride;
    uint64_t random, run_weight, run_start_ns;
    struct stored_sample drawn;
    ARRAY(uint32_t) drawn_frames;
};

/* Both return a sample to keep, valid until the next call, or NULL. */
const struct stored_sample *thinner_add(struct thinner *thinner, const struct stored_sample *sample);
const struct stored_sample *thinner_finish(struct thinner *thinner);

void thinner_free(struct thinner *thinner);
