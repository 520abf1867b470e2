#include "profile/filter.h"

#include "profile/invert.h"
#include "profile/summary.h"

#include <errno.h>

/* The most frames in one turn of a recursion that is folded. */
#define LONGEST_CYCLE 32

/* What a frame of the source becomes. */
struct frame_fate {
    uint32_t id;
    bool is_shown;
    bool is_focused, is_ignored;
};

struct stack_fate {
    uint32_t id;
    bool is_focused, is_ignored;
};

const char *filter_pattern_name(enum filter_pattern which)
{
    static const char *const names[FILTER_PATTERN_COUNT] = {"focus", "ignore", "keep", "hide"};
    return names[which];
}

int filter_add_pattern(struct profile_filter *filter, enum filter_pattern which, const char *text, struct error *error)
{
    char *field = filter->patterns[which];
    AUTO_FREE char *joined = xasprintf("%s%s%s", text, *field ? "|" : "", field);
    struct pattern pattern;
    struct error cause;
    if (pattern_parse(&pattern, joined, &cause) < 0)
        return error_set(error, -EINVAL, "%s: %s", filter_pattern_name(which), cause.message);
    pattern_free(&pattern);
    memcpy(field, joined, strlen(joined) + 1);
    return 0;
}

/* What is missing from a stack stays marked, unless it is hidden by name. */
static bool is_shown(const struct profile_filter *filter, const struct pattern *patterns,
                     const struct profile_frame *frame)
{
    if (pattern_matches(&patterns[FILTER_HIDE], frame->name))
        return false;
    if (frame->kind == FRAME_MISSING || frame->kind == FRAME_GROUP)
        return true;
    if (filter->smalltalk_only && frame->kind != FRAME_SMALLTALK)
        return false;
    return !*filter->patterns[FILTER_KEEP] || pattern_matches(&patterns[FILTER_KEEP], frame->name);
}

static struct frame_fate *judge_frames(const struct profile_filter *filter, const struct profile *source,
                                       struct profile *result)
{
    struct pattern patterns[FILTER_PATTERN_COUNT];
    for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
        pattern_parse(&patterns[i], *filter->patterns[i] ? filter->patterns[i] : NULL, NULL);
    struct frame_fate *fates = xcalloc(source->frames.count + 1, sizeof *fates);
    for (size_t i = 0; i < source->frames.count; i++) {
        const struct profile_frame *frame = &source->frames.items[i];
        fates[i] = (struct frame_fate){
            .id = profile_frame_id(result, frame),
            .is_shown = is_shown(filter, patterns, frame),
            .is_focused = pattern_matches(&patterns[FILTER_FOCUS], frame->name),
            .is_ignored = pattern_matches(&patterns[FILTER_IGNORE], frame->name),
        };
    }
    for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
        pattern_free(&patterns[i]);
    return fates;
}

/* Where `frame` completes a run that repeats the one just before it, the result is the end of that earlier run.
 * Going back to any earlier frame of the same name instead would cut out all that lies between two uses of `do:`. */
static uint32_t call_folded(struct profile *profile, uint32_t parent, uint32_t frame)
{
    const char *names[2 * LONGEST_CYCLE] = {profile->frames.items[frame].name};
    uint32_t stacks[2 * LONGEST_CYCLE];
    size_t count = 1;
    for (uint32_t at = parent; at && count < COUNT_OF(names); at = profile->stacks.items[at].parent, count++) {
        names[count] = profile->frames.items[profile->stacks.items[at].frame].name;
        stacks[count] = at;
    }
    for (size_t cycle = 1; 2 * cycle <= count; cycle++) {
        if (names[cycle] == names[0] && memcmp(names, names + cycle, cycle * sizeof *names) == 0)
            return profile_stack_id(profile, profile->stacks.items[stacks[cycle]].parent, frame);
    }
    return profile_stack_id(profile, parent, frame);
}

static struct profile *select_frames(const struct profile_filter *filter, const struct profile *source)
{
    struct profile *result = profile_new_without_samples(source);
    AUTO_FREE struct frame_fate *frames = judge_frames(filter, source, result);
    AUTO_FREE struct stack_fate *stacks = xcalloc(source->stacks.count, sizeof *stacks);
    stacks[PROFILE_EMPTY_STACK].is_focused = !*filter->patterns[FILTER_FOCUS];
    for (size_t i = 1; i < source->stacks.count; i++) {
        const struct frame_fate *frame = &frames[source->stacks.items[i].frame];
        struct stack_fate *stack = &stacks[i];
        *stack = stacks[source->stacks.items[i].parent];
        stack->is_focused |= frame->is_focused;
        stack->is_ignored |= frame->is_ignored;
        if (frame->is_shown)
            stack->id = (filter->fold_recursion ? call_folded : profile_stack_id)(result, stack->id, frame->id);
    }

    const struct profile_frame hidden_frame = {.name = NAME_OF_HIDDEN, .kind = FRAME_MISSING};
    uint32_t hidden = profile_stack_id(result, PROFILE_EMPTY_STACK, profile_frame_id(result, &hidden_frame));
    ARRAY_FOREACH (original, &source->samples) {
        struct profile_sample sample = *original;
        const struct stack_fate *stack = &stacks[sample.stack];
        sample.stack = stack->id || !sample.stack ? stack->id : hidden;
        if (stack->is_focused && !stack->is_ignored)
            profile_add_sample(result, &sample);
    }
    return result;
}

static void describe(const struct profile_filter *filter, struct buffer *flags)
{
    for (enum filter_pattern which = 0; which < FILTER_PATTERN_COUNT; which++) {
        if (*filter->patterns[which])
            buffer_printf(flags, " --%s '%s'", filter_pattern_name(which), filter->patterns[which]);
    }
    buffer_printf(flags, "%s%s%s", filter->smalltalk_only ? " --smalltalk-only" : "",
                  filter->fold_recursion ? " --fold-recursion" : "", filter->invert ? " --invert" : "");
}

struct profile *filter_apply(const struct profile_filter *filter, const struct profile *profile)
{
    AUTO_BUFFER struct buffer flags = {0};
    describe(filter, &flags);
    if (flags.size == 0)
        return NULL;
    struct profile *result = select_frames(filter, profile);
    if (result->samples.count == profile->samples.count)
        profile_add_note(result, "Filtered with%s.", flags.data);
    else
        profile_add_note(result, "Filtered with%s, from %s %s.", flags.data,
                         weight_count_format(profile, profile_summarize(profile).total).text,
                         profile_unit_name(profile->mode));
    if (!filter->invert)
        return result;
    struct profile *inverted = profile_inverted(result);
    profile_free(result);
    return inverted;
}
