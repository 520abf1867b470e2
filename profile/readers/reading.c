#include "profile/readers/reading.h"

#include "profile/detail.h"
#include "profile/merge.h"
#include "profile/native.h"
#include "profile/read.h"
#include "profile/shared_callers.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/frame_names.h"

#include <errno.h>
#include <fnmatch.h>

#define MOST_LABELS 1000

/* From here on, equal samples are added up where the format allows: a small compressed file can hold millions. */
#define MOST_SEPARATE_SAMPLES 500000

/* Enough for seconds that were measured in nanoseconds. */
#define MOST_DECIMALS 9

#define TEXT_OF(number) #number
#define LIMIT_TEXT(macro) TEXT_OF(macro)

void reading_begin(struct reading *reading)
{
    *reading = (struct reading){.profile = profile_new(PROFILE_CPU, 0)};
    ARRAY_PUSH(&reading->stacks, (struct stack_facts){0});
}

void reading_free(struct reading *reading)
{
    profile_free(reading->profile);
    ARRAY_FREE(&reading->stacks);
    ARRAY_FREE(&reading->weights);
}

static bool require(struct reading *reading, bool condition, const char *problem)
{
    if (!condition && !reading->problem)
        reading->problem = problem;
    return !reading->problem;
}

/* C++ has >> too, in templates and as an operator, but never after a plain word alone. */
static bool is_method(const char *name)
{
    if (strncmp(name, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0)
        return true;
    const char *arrows = strstr(name, ">>");
    return arrows && arrows > name && name + strcspn(name, "<:(") > arrows && strncmp(name, "operator>>", 10) != 0;
}

enum frame_kind guess_frame_kind(const char *name)
{
    static const struct {
        const char *name;
        enum frame_kind kind;
    } markers[] =
        {
            {NAME_OF_JIT, FRAME_VM},
            {NAME_OF_TRUNCATED, FRAME_MISSING},
            {NAME_OF_LOST, FRAME_MISSING},
            {NAME_OF_HIDDEN, FRAME_MISSING},
        },
      globs[] = {
          {GENERATED_CODE_PREFIX "*", FRAME_VM},  {"\\" NAME_OF_INCOMPLETE("*"), FRAME_MISSING},
          {"VM *(pid *)", FRAME_GROUP},           {"Thread *(tid *)", FRAME_GROUP},
          {"Process *(priority *)", FRAME_GROUP}, {"Process \\[not read]", FRAME_GROUP},
          {"No Smalltalk Process", FRAME_GROUP},  {"CPU #*", FRAME_GROUP},
          {"CPU unknown", FRAME_GROUP},           {"\\[*" SHARED_CALLERS_SUFFIX, FRAME_GROUP},
      };
    const struct profile_frame *activity = activity_frame_named(name);
    if (activity)
        return activity->kind;
    if (is_name_of_new_object(name))
        return FRAME_VM;
    for (size_t i = 0; i < COUNT_OF(markers); i++) {
        if (name[0] == markers[i].name[0] && strcmp(name, markers[i].name) == 0)
            return markers[i].kind;
    }
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if (name[0] == globs[i].name[globs[i].name[0] == '\\'] && fnmatch(globs[i].name, name, 0) == 0)
            return globs[i].kind;
    }
    return is_method(name) ? FRAME_SMALLTALK : FRAME_LIBRARY;
}

static bool fits(const char *text)
{
    return !text || strnlen(text, READ_MOST_NAME_BYTES + 1) <= READ_MOST_NAME_BYTES;
}

uint32_t reading_frame(struct reading *reading, const struct profile_frame *frame)
{
    if (!require(reading, fits(frame->name) && fits(frame->file) && fits(frame->library) && fits(frame->receiver_class),
                 "a name has more than " LIMIT_TEXT(READ_MOST_NAME_BYTES) " bytes") ||
        !require(reading, reading->profile->frames.count < READ_MOST_STACKS,
                 "there are more than " LIMIT_TEXT(READ_MOST_STACKS) " frames"))
        return 0;
    struct profile_frame named = *frame;
    named.name = frame->name && *frame->name ? frame->name : NAME_OF_NAMELESS;
    return profile_frame_id(reading->profile, &named);
}

static uint16_t flags_of(const struct profile_frame *frame)
{
    if (frame->kind != FRAME_MISSING)
        return 0;
    return strcmp(frame->name, NAME_OF_LOST) == 0                                    ? SAMPLE_LOST
           : strcmp(frame->name, NAME_OF_TRUNCATED) == 0                             ? SAMPLE_TRUNCATED
           : strncmp(frame->name, INCOMPLETE_PREFIX, strlen(INCOMPLETE_PREFIX)) == 0 ? SAMPLE_INCOMPLETE
                                                                                     : 0;
}

uint32_t reading_call(struct reading *reading, uint32_t stack, uint32_t frame)
{
    struct stack_facts caller = reading->stacks.items[stack];
    if (!require(reading, caller.depth < READ_MOST_DEPTH,
                 "a stack is more than " LIMIT_TEXT(READ_MOST_DEPTH) " frames deep") ||
        !require(reading, reading->stacks.count <= READ_MOST_STACKS,
                 "the call tree has more than " LIMIT_TEXT(READ_MOST_STACKS) " nodes"))
        return PROFILE_EMPTY_STACK;
    stack = profile_stack_id(reading->profile, stack, frame);
    if (stack == reading->stacks.count)
        ARRAY_PUSH(&reading->stacks,
                   (struct stack_facts){.depth = caller.depth + 1,
                                        .flags = caller.flags | flags_of(&reading->profile->frames.items[frame])});
    return stack;
}

void reading_add_sample(struct reading *reading, uint32_t stack, uint32_t track, uint16_t cpu, double weight)
{
    if (!require(reading, weight >= 0, "a weight is negative, as in a difference; give the two profiles to 'diff'") ||
        !require(reading, weight <= PROFILE_MOST_WEIGHT, "a weight is too large") ||
        !require(reading, reading->weights.count < READ_MOST_SAMPLES,
                 "there are more than " LIMIT_TEXT(READ_MOST_SAMPLES) " samples") ||
        weight == 0)
        return;
    uint32_t *last = &reading->stacks.items[stack].last_sample;
    const struct profile_sample *equal = *last ? &reading->profile->samples.items[*last - 1] : NULL;
    if (!reading->has_order && reading->weights.count >= MOST_SEPARATE_SAMPLES && equal && equal->track == track &&
        equal->cpu == cpu) {
        reading->weights.items[*last - 1] += weight;
        return;
    }
    *last = reading->weights.count + 1;
    struct profile_sample sample = {.stack = stack, .track = track, .cpu = cpu};
    sample.flags = stack == PROFILE_EMPTY_STACK ? SAMPLE_INCOMPLETE : reading->stacks.items[stack].flags;
    profile_add_sample(reading->profile, &sample);
    ARRAY_PUSH(&reading->weights, weight);
}

void reading_add_label(struct reading *reading, const char *key, const char *value)
{
    if (require(reading, reading->profile->labels.count < MOST_LABELS,
                "there are more than " LIMIT_TEXT(MOST_LABELS) " labels"))
        profile_add_label(reading->profile, key, value);
}

void reading_add_source(struct reading *reading, const struct profile_source *source)
{
    if (require(reading, fits(source->reason), "a reason has more than " LIMIT_TEXT(READ_MOST_NAME_BYTES) " bytes") &&
        require(reading, reading->profile->sources.count < READ_MOST_STACKS,
                "there are more than " LIMIT_TEXT(READ_MOST_STACKS) " sources"))
        profile_add_source(reading->profile, source);
}

void reading_set_details(struct reading *reading, const char *keys)
{
    AUTO_FREE char *copy = xstrdup(keys);
    for (char *rest = copy; rest;) {
        enum frame_detail detail = 0;
        details_parse_with_class(&detail, strsep(&rest, ","), NULL);
        reading->profile->details |= detail;
    }
}

double nanoseconds_in(const char *unit)
{
    static const char *const names[][2] = {
        {"nanoseconds", "ns"}, {"microseconds", "us"}, {"milliseconds", "ms"}, {"seconds", "s"}};
    uint64_t ns = 1;
    for (size_t i = 0; i < COUNT_OF(names); i++, ns *= 1000) {
        if (strcmp(unit, names[i][0]) == 0 || strcmp(unit, names[i][1]) == 0)
            return (double)ns;
    }
    return 0;
}

uint32_t rate_of_period(double period_ns)
{
    if (period_ns < (double)NS_PER_S / READ_MOST_RATE_HZ || period_ns > NS_PER_S)
        return 0;
    uint32_t rate = (uint32_t)(NS_PER_S / period_ns + 0.5);
    return rate * period_ns > 0.999 * NS_PER_S && rate * period_ns < 1.001 * NS_PER_S ? rate : 0;
}

/* A decimal fraction is not exact as a double. */
static bool is_whole(double number)
{
    if (number > PROFILE_MOST_WEIGHT)
        return true;
    double error = number - (double)(uint64_t)(number + 0.5);
    return (error < 0 ? -error : error) <= number * 1e-12;
}

int reading_finish(struct reading *reading, struct profile **result, struct error *error)
{
    struct profile *profile = reading->profile;
    /* Microseconds and bytes are fine enough as they are, and samples that were worked out from a time are estimates.
     */
    bool keeps_fractions = profile->mode == PROFILE_CPU && !profile_is_timed(profile);
    double total = 0;
    ARRAY_FOREACH (weight, &reading->weights) {
        total += *weight;
        while (keeps_fractions && profile->decimals < MOST_DECIMALS &&
               !is_whole(*weight * (double)profile_weight_of_one(profile)))
            profile->decimals++;
    }
    if (!profile_fit_decimals(profile, total))
        return error_set(error, -EBADMSG, "its weights add up to %g, which is too much", total);

    double scale = (double)profile_weight_of_one(profile);
    double remainder = 0;
    for (size_t i = 0; i < profile->samples.count; i++)
        profile->samples.items[i].weight = round_weight(reading->weights.items[i] * scale, &remainder);
    *result = profile;
    reading->profile = NULL;
    return 0;
}
