/* The counters of one or more VMs over one step of a timeline. */
#pragma once

#include "daemon/model/counters/figures.h"

/* A zeroed one knows nothing. */
struct counter_bucket {
    uint32_t known;
    float first_s, last_s, covered_s; /* the part of the step that has readings; the last is summed over the VMs */
    float integrals[COUNTER_COUNT];   /* over time: so for a total, by how much it grew */
};

/* For figures that held from `first_s` to `last_s`, since the start of the step. */
void counter_bucket_add(struct counter_bucket *bucket, const struct counter_figures *figures, double first_s,
                        double last_s);
void counter_bucket_join(struct counter_bucket *sum, const struct counter_bucket *added);

/* Of a known counter. A level is its mean while it was known. A total is its growth in a second of the whole step. */
double counter_bucket_value(const struct counter_bucket *bucket, enum counter counter, double step_s);
