#include "daemon/model/counters/bucket.h"

void counter_bucket_add(struct counter_bucket *bucket, const struct counter_figures *figures, double first_s,
                        double last_s)
{
    struct counter_bucket added = {figures->known, (float)first_s, (float)last_s, (float)(last_s - first_s), {0}};
    for (int i = 0; i < COUNTER_COUNT; i++)
        added.integrals[i] = (float)(figures->values[i] * (last_s - first_s));
    counter_bucket_join(bucket, &added);
}

void counter_bucket_join(struct counter_bucket *sum, const struct counter_bucket *added)
{
    if (!added->known)
        return;
    sum->first_s = sum->known && sum->first_s < added->first_s ? sum->first_s : added->first_s;
    sum->last_s = sum->last_s > added->last_s ? sum->last_s : added->last_s;
    sum->covered_s += added->covered_s;
    sum->known |= added->known;
    for (int i = 0; i < COUNTER_COUNT; i++)
        sum->integrals[i] += added->integrals[i];
}

double counter_bucket_value(const struct counter_bucket *bucket, enum counter counter, double step_s)
{
    if (!counter_is_level(counter))
        return bucket->integrals[counter] / step_s;
    /* Dividing by the shorter time sums the levels of VMs that ran side by side, and averages those of VMs that ran one
     * after another. */
    double span_s = bucket->last_s - bucket->first_s;
    return bucket->integrals[counter] / (span_s > 0 && span_s < bucket->covered_s ? span_s : bucket->covered_s);
}
