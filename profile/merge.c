#include "profile/merge.h"

#include "profile/summary.h"
#include "util/clock.h"

#include <errno.h>

#define MOST_NS 4e18

bool profile_can_hold(const struct profile *profile, double total)
{
    double unit_ns = profile->mode != PROFILE_CPU ? NS_PER_US
                     : profile->rate_hz           ? (double)NS_PER_S / profile->rate_hz
                                                  : 0;
    return total <= PROFILE_MOST_WEIGHT && total / (double)profile_weight_of_one(profile) * unit_ns <= MOST_NS;
}

bool profile_fit_decimals(struct profile *profile, double samples)
{
    while (!profile_can_hold(profile, samples * (double)profile_weight_of_one(profile))) {
        if (profile->decimals == 0)
            return false;
        profile->decimals--;
    }
    return true;
}

uint64_t round_weight(double weight, double *remainder)
{
    /* A whole number of samples that went through nanoseconds is off by a little, which must not add up. */
    double nearest = (double)(uint64_t)(weight + 0.5);
    if (nearest > 0 && weight > nearest - 1e-4 && weight < nearest + 1e-4)
        return (uint64_t)nearest;
    double wanted = weight + *remainder;
    uint64_t whole = wanted > 0 ? (uint64_t)wanted : 0;
    whole += wanted - (double)whole >= 0.5;
    *remainder = wanted - (double)whole;
    return whole;
}

void profile_append(struct profile *profile, const struct profile *source)
{
    /* Samples may have no track, and must not come to mean another profile's first. */
    uint32_t nobody = profile_track_id(profile, &(struct profile_track){0});
    AUTO_FREE uint32_t *frames = profile_copy_frames(profile, source);
    AUTO_FREE uint32_t *tracks = profile_copy_tracks(profile, source);
    AUTO_FREE uint32_t *stacks = profile_copy_stacks(profile, source, frames);
    profile->details |= source->details;
    profile->has_only_innermost_lines |= source->has_only_innermost_lines;
    ARRAY_FOREACH (original, &source->samples) {
        struct profile_sample sample = *original;
        sample.stack = stacks[sample.stack];
        sample.track = sample.track < source->tracks.count ? tracks[sample.track] : nobody;
        profile_add_sample(profile, &sample);
    }
}

/* What turns the profile's weights into those of `sum`. */
static double scale_to(const struct profile *profile, const struct profile *sum)
{
    double scale = (double)profile_weight_of_one(sum) / (double)profile_weight_of_one(profile);
    double per_second = sum->is_cpu_time ? (double)NS_PER_S / NS_PER_US : sum->rate_hz;
    return profile->mode == PROFILE_CPU && profile->rate_hz ? scale * per_second / profile->rate_hz : scale;
}

static void scale_samples(struct profile *profile, size_t from, size_t to, double scale)
{
    double remainder = 0;
    for (size_t i = from; i < to && scale != 1; i++)
        profile->samples.items[i].weight = round_weight((double)profile->samples.items[i].weight * scale, &remainder);
}

struct profile *profile_rounded(const struct profile *profile)
{
    struct profile *rounded = profile_new_like(profile);
    profile_append(rounded, profile);
    rounded->decimals = 0;
    scale_samples(rounded, 0, rounded->samples.count, scale_to(profile, rounded));
    profile_add_note(rounded, "Fractions of samples are rounded, in such a way that the total stays.");
    return rounded;
}

static void merge_facts(struct profile *profile, const struct profile *source)
{
    if (source->start_ns && (!profile->start_ns || source->start_ns < profile->start_ns))
        profile->start_ns = source->start_ns;
    if (source->end_ns > profile->end_ns)
        profile->end_ns = source->end_ns;
    if (!profile->sample_type)
        profile->sample_type = profile_text(profile, source->sample_type);
    if (!profile->host)
        profile->host = profile_text(profile, source->host);
    else if (source->host && strcmp(source->host, profile->host) != 0)
        profile_add_label(profile, "host", source->host);
    ARRAY_FOREACH (label, &source->labels)
        profile_add_label(profile, label->key, label->value);
}

static bool is_cpu_time(const struct profile *profile)
{
    return profile->is_cpu_time || (profile->mode == PROFILE_CPU && profile->rate_hz);
}

/* Sets only the fields of `sum` that say what a weight means. */
static int find_common_unit(struct profile *sum, const struct profile *profile, const struct profile *source,
                            struct error *error)
{
    *sum = (struct profile){.mode = profile->mode};
    if ((profile->is_cpu_time || source->is_cpu_time) && is_cpu_time(profile) && is_cpu_time(source)) {
        *sum = (struct profile){.mode = PROFILE_WALL, .is_cpu_time = true};
        return 0;
    }
    bool are_bytes = profile_mode_counts_bytes(profile->mode) && profile_mode_counts_bytes(source->mode);
    if (profile->mode != source->mode && !are_bytes)
        return error_set(error, -EINVAL, "it counts %s, and what came before it counts %s",
                         profile_unit_name(source->mode), profile_unit_name(profile->mode));
    if (profile->sample_type && source->sample_type && strcmp(profile->sample_type, source->sample_type) != 0)
        return error_set(error, -EINVAL,
                         "its weights are '%.60s', and those before it are '%.60s'; choose one with --sample-type",
                         source->sample_type, profile->sample_type);
    if (profile->mode != source->mode)
        return error_set(error, -EINVAL, "allocated bytes and retained ones cannot be added up");
    sum->rate_hz = profile->rate_hz > source->rate_hz ? profile->rate_hz : source->rate_hz;
    sum->decimals = profile->decimals > source->decimals ? profile->decimals : source->decimals;
    return 0;
}

static double total_in(const struct profile *profile, const struct profile *sum)
{
    return (double)profile_summarize(profile).total * scale_to(profile, sum) / (double)profile_weight_of_one(sum);
}

int profile_merge(struct profile *profile, const struct profile *source, struct error *error)
{
    struct profile sum;
    if (find_common_unit(&sum, profile, source, error) < 0)
        return -EINVAL;
    double total = total_in(profile, &sum) + total_in(source, &sum);
    if (!profile_fit_decimals(&sum, total))
        return error_set(error, -EINVAL, "the weights add up to %g, which is too much", total);

    size_t own_count = profile->samples.count;
    profile_append(profile, source);
    scale_samples(profile, 0, own_count, scale_to(profile, &sum));
    scale_samples(profile, own_count, profile->samples.count, scale_to(source, &sum));
    merge_facts(profile, source);
    uint32_t lower = profile->rate_hz < source->rate_hz ? profile->rate_hz : source->rate_hz;
    if (sum.mode == PROFILE_CPU && lower != sum.rate_hz && lower)
        profile_add_note(profile, "Samples taken at %u Hz are scaled to %u Hz.", lower, sum.rate_hz);
    else if (sum.mode == PROFILE_CPU && lower != sum.rate_hz)
        profile_add_note(profile, "Samples of an unknown rate are counted as taken at %u Hz.", sum.rate_hz);
    else if (!sum.is_cpu_time && (profile->is_cpu_time || source->is_cpu_time))
        profile_add_note(profile, "CPU time is added to other time.");
    profile->mode = sum.mode;
    profile->rate_hz = sum.rate_hz;
    profile->decimals = sum.decimals;
    profile->is_cpu_time = sum.is_cpu_time;
    return 0;
}
