#include "profile/merge.h"

#include "profile/summary.h"
#include "util/clock.h"

#include <errno.h>

#define MOST_NS 4e18

bool profile_can_hold(const struct profile *profile, double total)
{
    double unit_ns = profile->mode != PROFILE_CPU ? NS_PER_US : (double)profile_weight_ns(profile, 1);
    return total <= PROFILE_MOST_WEIGHT && total * unit_ns <= MOST_NS;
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
    AUTO_FREE uint32_t *stacks = xcalloc(source->stacks.count, sizeof *stacks);
    for (size_t i = 1; i < source->stacks.count; i++)
        stacks[i] =
            profile_stack_id(profile, stacks[source->stacks.items[i].parent], frames[source->stacks.items[i].frame]);
    ARRAY_FOREACH (original, &source->samples) {
        struct profile_sample sample = *original;
        sample.stack = stacks[sample.stack];
        sample.track = sample.track < source->tracks.count ? tracks[sample.track] : nobody;
        profile_add_sample(profile, &sample);
    }
}

static double scale_to(const struct profile *profile, uint32_t rate_hz)
{
    return profile->mode == PROFILE_CPU && profile->rate_hz ? (double)rate_hz / profile->rate_hz : 1;
}

static void scale_samples(struct profile *profile, size_t from, size_t to, double scale)
{
    double remainder = 0;
    for (size_t i = from; i < to && scale != 1; i++)
        profile->samples.items[i].weight = round_weight((double)profile->samples.items[i].weight * scale, &remainder);
}

static void merge_facts(struct profile *profile, const struct profile *source)
{
    if (source->start_ns && (!profile->start_ns || source->start_ns < profile->start_ns))
        profile->start_ns = source->start_ns;
    if (source->end_ns > profile->end_ns)
        profile->end_ns = source->end_ns;
    if (!profile->host)
        profile->host = profile_text(profile, source->host);
    else if (source->host && strcmp(source->host, profile->host) != 0)
        profile_add_label(profile, "host", source->host);
    ARRAY_FOREACH (label, &source->labels)
        profile_add_label(profile, label->key, label->value);
}

int profile_merge(struct profile *profile, const struct profile *source, struct error *error)
{
    if (profile->mode != source->mode)
        return error_set(error, -EINVAL, "it counts %s, and what came before it counts %s",
                         profile_unit_name(source->mode), profile_unit_name(profile->mode));
    uint32_t higher = profile->rate_hz > source->rate_hz ? profile->rate_hz : source->rate_hz;
    uint32_t lower = profile->rate_hz + source->rate_hz - higher;
    double own_scale = scale_to(profile, higher), source_scale = scale_to(source, higher);
    double total =
        (double)profile_summarize(profile).total * own_scale + (double)profile_summarize(source).total * source_scale;
    if (!profile_can_hold(&(struct profile){.mode = profile->mode, .rate_hz = higher}, total))
        return error_set(error, -EINVAL, "the weights add up to %g, which is too much", total);

    size_t own_count = profile->samples.count;
    profile_append(profile, source);
    scale_samples(profile, 0, own_count, own_scale);
    scale_samples(profile, own_count, profile->samples.count, source_scale);
    profile->rate_hz = higher;
    merge_facts(profile, source);
    if (profile->mode == PROFILE_CPU && lower != higher && lower)
        profile_add_note(profile, "Samples taken at %u Hz are scaled to %u Hz.", lower, higher);
    else if (profile->mode == PROFILE_CPU && lower != higher)
        profile_add_note(profile, "Samples of an unknown rate are counted as taken at %u Hz.", higher);
    return 0;
}
