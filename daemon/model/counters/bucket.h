/* The counters of one or more VMs over one step of a timeline. */
#pragma once

#include "daemon/model/counters/figures.h"

/* A zeroed bucket has no known counters. */
struct counter_bucket {
    uint32_t known;
    float first_s, last_s, covered_s; /* the part of the step with readings; `covered_s` is summed over the VMs */
    float integrals[COUNTER_COUNT];   /* each figure times its duration: for a total, how much it grew */
};

/* Adds figures that held from `first_s` to `last_s`, both in seconds since the start of the step. */
void counter_bucket_add(struct counter_bucket *bucket, const struct counter_figures *figures, double first_s,
                        double last_s);
void counter_bucket_join(struct counter_bucket *sum, const struct counter_bucket *added);

/* `counter` must be known. For a level, such as the heap's size, returns its mean while it was known. For a running
 * total, returns its growth per second over the whole step. */
double counter_bucket_value(const struct counter_bucket *bucket, enum counter counter, double step_s);
