#include "profile/filter.h"

#include "profile/detail.h"
#include "profile/invert.h"
#include "profile/native.h"
#include "profile/shared_callers.h"
#include "profile/show_details.h"
#include "profile/summary.h"
#include "util/map.h"

#include <errno.h>

/* The most frames in one turn of a recursion that is folded. */
#define LONGEST_CYCLE 32

/* What a frame is, or what a stack holds. */
enum trait {
    TRAIT_FOCUSED = 1 << 0,
    TRAIT_IGNORED = 1 << 1,
    TRAIT_NATIVE = 1 << 2,
    TRAIT_NOT_NATIVE = 1 << 3, /* a group is neither */
};

/* What a frame of the source becomes. */
struct frame_fate {
    uint32_t id;
    uint8_t traits;
    bool is_shown;
};

struct stack_fate {
    uint32_t id;
    uint8_t traits;
};

struct judge {
    const struct profile_filter *filter;
    const struct group_keys *by;
    const struct profile *source;
    struct pattern patterns[FILTER_PATTERN_COUNT];
    struct map roots; /* by track and CPU: their traits + 1 */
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

static bool matches(const struct judge *judge, enum filter_pattern which, const struct profile_frame *frame)
{
    return pattern_matches_frame(&judge->patterns[which], frame,
                                 judge->source->details & ~judge->filter->unseen_details);
}

/* What is missing from a stack stays marked, unless it is hidden by name. */
static bool is_shown(const struct judge *judge, const struct profile_frame *frame)
{
    const struct profile_filter *filter = judge->filter;
    if (matches(judge, FILTER_HIDE, frame))
        return false;
    if (frame->kind == FRAME_MISSING || frame->kind == FRAME_GROUP)
        return true;
    bool is_of_smalltalk = frame->kind == FRAME_SMALLTALK || frame_is_new_object(frame);
    if ((filter->smalltalk_only && !is_of_smalltalk) || (filter->hide_native && frame_is_native(frame)))
        return false;
    return !*filter->patterns[FILTER_KEEP] || matches(judge, FILTER_KEEP, frame);
}

static uint8_t traits_of_name(const struct judge *judge, const struct profile_frame *frame)
{
    return (matches(judge, FILTER_FOCUS, frame) ? TRAIT_FOCUSED : 0) |
           (matches(judge, FILTER_IGNORE, frame) ? TRAIT_IGNORED : 0);
}

/* A single word, such as Process or Shop, is meant for frames, and would match every root or that of Shop.image. */
static uint8_t traits_of_roots(struct judge *judge, const struct profile_sample *sample)
{
    uint64_t key = (uint64_t)sample->track << 16 | sample->cpu, found = map_get(&judge->roots, key);
    if (found)
        return found - 1;
    const struct profile_track *track = group_track_of(judge->source, sample);
    uint8_t traits = 0;
    for (uint32_t i = 0; i < judge->by->count; i++) {
        AUTO_BUFFER struct buffer name = {0};
        group_append_name(&name, judge->by->keys[i], track, sample->cpu);
        traits |= (pattern_matches_by_phrase(&judge->patterns[FILTER_FOCUS], name.data) ? TRAIT_FOCUSED : 0) |
                  (pattern_matches_by_phrase(&judge->patterns[FILTER_IGNORE], name.data) ? TRAIT_IGNORED : 0);
        if (judge->by->keys[i] == GROUP_PROCESS && track->process_name && *track->process_name)
            traits |= traits_of_name(judge, &(struct profile_frame){.name = track->process_name});
    }
    map_put(&judge->roots, key, traits + 1);
    return traits;
}

static struct frame_fate judge_frame(const struct judge *judge, const struct profile_frame *frame, uint32_t id)
{
    uint8_t code = frame->kind == FRAME_GROUP ? 0 : frame_is_native(frame) ? TRAIT_NATIVE : TRAIT_NOT_NATIVE;
    return (struct frame_fate){
        .id = id, .traits = code | traits_of_name(judge, frame), .is_shown = is_shown(judge, frame)};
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

/* Returns an array to free(), by the source's stacks. */
static struct stack_fate *judge_stacks(const struct judge *judge, struct profile *result)
{
    const struct profile *source = judge->source;
    AUTO_FREE uint32_t *ids = profile_copy_frames(result, source);
    AUTO_FREE struct frame_fate *frames = xcalloc(source->frames.count + 1, sizeof *frames);
    for (size_t i = 0; i < source->frames.count; i++)
        frames[i] = judge_frame(judge, &source->frames.items[i], ids[i]);

    struct stack_fate *stacks = xcalloc(source->stacks.count, sizeof *stacks);
    stacks[PROFILE_EMPTY_STACK].traits = *judge->filter->patterns[FILTER_FOCUS] ? 0 : TRAIT_FOCUSED;
    for (size_t i = 1; i < source->stacks.count; i++) {
        const struct frame_fate *frame = &frames[source->stacks.items[i].frame];
        struct stack_fate *stack = &stacks[i];
        *stack = stacks[source->stacks.items[i].parent];
        stack->traits |= frame->traits;
        if (frame->is_shown)
            stack->id = (judge->filter->fold_recursion ? call_folded : profile_stack_id)(result, stack->id, frame->id);
    }
    return stacks;
}

/* A stack of which nothing is left gets a frame that says why, so that the total stays. */
static void copy_samples(struct judge *judge, struct profile *result)
{
    AUTO_FREE struct stack_fate *stacks = judge_stacks(judge, result);
    const struct profile_frame hidden_frame = {.name = NAME_OF_HIDDEN, .kind = FRAME_MISSING};
    uint32_t hidden = profile_stack_id(result, PROFILE_EMPTY_STACK, profile_frame_id(result, &hidden_frame));
    const struct profile_frame *native_frame = activity_frame_named(NAME_OF_NATIVE);
    struct frame_fate native = judge_frame(judge, native_frame, profile_frame_id(result, native_frame));
    bool names_native = judge->filter->hide_native && native.is_shown;

    ARRAY_FOREACH (original, &judge->source->samples) {
        struct profile_sample sample = *original;
        struct stack_fate stack = stacks[sample.stack];
        uint8_t traits = stack.traits | traits_of_roots(judge, original);
        if (!(traits & TRAIT_FOCUSED) || (traits & TRAIT_IGNORED))
            continue;
        if (names_native && (traits & TRAIT_NATIVE) && !(traits & TRAIT_NOT_NATIVE))
            stack.id = profile_stack_id(result, stack.id, native.id);
        sample.stack = stack.id || !sample.stack ? stack.id : hidden;
        profile_add_sample(result, &sample);
    }
}

static struct profile *select_frames(const struct profile_filter *filter, const struct group_keys *by,
                                     const struct profile *source)
{
    struct judge judge = {.filter = filter, .by = by, .source = source};
    for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
        pattern_parse(&judge.patterns[i], *filter->patterns[i] ? filter->patterns[i] : NULL, NULL);
    struct profile *result = profile_new_without_samples(source);
    copy_samples(&judge, result);
    for (size_t i = 0; i < FILTER_PATTERN_COUNT; i++)
        pattern_free(&judge.patterns[i]);
    map_free(&judge.roots);
    return result;
}

static void describe(const struct profile_filter *filter, struct buffer *flags)
{
    for (enum filter_pattern which = 0; which < FILTER_PATTERN_COUNT; which++) {
        if (*filter->patterns[which])
            buffer_printf(flags, " --%s '%s'", filter_pattern_name(which), filter->patterns[which]);
    }
    buffer_printf(flags, "%s%s%s%s%s", filter->smalltalk_only ? " --smalltalk-only" : "",
                  filter->hide_native ? " --hide-native" : "", filter->fold_recursion ? " --fold-recursion" : "",
                  filter->skip_shared_callers ? " --skip-shared-callers" : "", filter->invert ? " --invert" : "");
}

bool filter_is_set(const struct profile_filter *filter)
{
    AUTO_BUFFER struct buffer flags = {0};
    describe(filter, &flags);
    return flags.size > 0;
}

static struct profile *filter_shown(const struct profile_filter *filter, const struct group_keys *by,
                                    const struct profile *profile)
{
    AUTO_BUFFER struct buffer flags = {0};
    describe(filter, &flags);
    struct profile *result = select_frames(filter, by, profile);
    if (result->samples.count == profile->samples.count)
        profile_add_note(result, "Filtered with%s.", flags.data);
    else
        profile_add_note(result, "Filtered with%s, from %s %s.", flags.data,
                         weight_count_format(profile, profile_summarize(profile).total).text,
                         profile_unit_name(profile->mode));
    if (filter->skip_shared_callers)
        shared_callers_skip(result);
    if (!filter->invert)
        return result;
    struct profile *inverted = profile_inverted(result);
    profile_free(result);
    return inverted;
}

struct profile *filter_apply(const struct profile_filter *filter, const struct group_keys *by,
                             enum frame_detail details, const struct profile *profile)
{
    struct profile *shown = profile_showing(profile, details);
    if (!filter_is_set(filter))
        return shown;
    struct profile *result = filter_shown(filter, by, shown ?: profile);
    profile_free(shown);
    return result;
}

uint64_t filter_total(const struct profile_filter *filter, const struct group_keys *by, enum frame_detail details,
                      const struct profile *profile)
{
    if (!*filter->patterns[FILTER_FOCUS] && !*filter->patterns[FILTER_IGNORE])
        return profile_summarize(profile).total;
    struct profile *shown = profile_showing(profile, details), *selected = select_frames(filter, by, shown ?: profile);
    profile_free(shown);
    uint64_t total = profile_summarize(selected).total;
    profile_free(selected);
    return total;
}
