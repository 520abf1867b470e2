#include "profile/invert.h"

#include "profile/summary.h"
#include "util/frame_names.h"

#define FEWEST_CALLERS 2

struct source_stack {
    uint32_t depth;
    uint32_t inverted; /* 0 until it is needed */
    bool is_sampled;
};

static uint64_t frames_up_to(const struct source_stack *stacks, size_t count, uint32_t depth)
{
    uint64_t frames = 0;
    for (size_t i = 0; i < count; i++)
        frames += !stacks[i].is_sampled ? 0 : stacks[i].depth < depth ? stacks[i].depth : depth;
    return frames;
}

static uint32_t find_depth_limit(const struct source_stack *stacks, size_t count)
{
    if (frames_up_to(stacks, count, UINT32_MAX) <= INVERT_MOST_FRAMES)
        return UINT32_MAX;
    uint32_t limit = FEWEST_CALLERS;
    while (frames_up_to(stacks, count, 2 * limit) <= INVERT_MOST_FRAMES)
        limit *= 2;
    return limit;
}

struct profile *profile_inverted(const struct profile *profile)
{
    struct profile *result = profile_new_without_samples(profile);
    AUTO_FREE uint32_t *frames = profile_copy_frames(result, profile);
    uint32_t truncated =
        profile_frame_id(result, &(struct profile_frame){.name = NAME_OF_TRUNCATED, .kind = FRAME_MISSING});

    AUTO_FREE struct source_stack *stacks = xcalloc(profile->stacks.count, sizeof *stacks);
    for (size_t i = 1; i < profile->stacks.count; i++)
        stacks[i].depth = stacks[profile->stacks.items[i].parent].depth + 1;
    ARRAY_FOREACH (sample, &profile->samples)
        stacks[sample->stack].is_sampled = true;
    uint32_t limit = find_depth_limit(stacks, profile->stacks.count);

    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        uint32_t at = stacks[i].is_sampled ? i : PROFILE_EMPTY_STACK;
        for (uint32_t depth = 0; at && depth < limit; at = profile->stacks.items[at].parent, depth++)
            stacks[i].inverted = profile_stack_id(result, stacks[i].inverted, frames[profile->stacks.items[at].frame]);
        if (at)
            stacks[i].inverted = profile_stack_id(result, stacks[i].inverted, truncated);
    }
    ARRAY_FOREACH (original, &profile->samples) {
        struct profile_sample sample = *original;
        sample.flags |= stacks[sample.stack].depth > limit ? SAMPLE_TRUNCATED : 0;
        /* It speaks of the innermost Smalltalk frame, which is now another. */
        sample.flags &= ~SAMPLE_INTERPRETED;
        sample.stack = stacks[sample.stack].inverted;
        profile_add_sample(result, &sample);
    }
    if (limit != UINT32_MAX)
        profile_add_note(result, "Inverted stacks are cut after %u frames.", limit);
    return result;
}
