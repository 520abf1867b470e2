#include "daemon/model/detail_notes.h"

#include "profile/detail.h"
#include "profile/show_details.h"
#include "profile/summary.h"
#include "util/frame_names.h"

#include <stdio.h>

struct lack {
    const char *detail, *reason; /* only a line has a reason */
    double weight, among;
    bool is_of_innermost;
};

typedef ARRAY(struct lack) lack_list;

/* For each frame, the weight of the samples that have it, once for each time that they do. */
static double *weigh_frames(const struct profile *profile)
{
    AUTO_FREE double *stacks = xcalloc(profile->stacks.count, sizeof *stacks);
    double *frames = xcalloc(profile->frames.count + 1, sizeof *frames);
    ARRAY_FOREACH (sample, &profile->samples)
        stacks[sample->stack] += (double)sample->weight;
    for (size_t id = profile->stacks.count - 1; id > 0; id--) {
        stacks[profile->stacks.items[id].parent] += stacks[id];
        frames[profile->stacks.items[id].frame] += stacks[id];
    }
    return frames;
}

/* A profile keeps one copy of each text, so equal reasons are equal pointers. */
static void count(lack_list *lacks, const char *detail, const char *reason, double weight)
{
    ARRAY_FOREACH (lack, lacks) {
        if (strcmp(lack->detail, detail) == 0 && lack->reason == reason) {
            lack->weight += weight;
            return;
        }
    }
    ARRAY_PUSH(lacks, (struct lack){detail, reason, .weight = weight});
}

static const char *why_no_line(const struct profile *profile, const struct profile_frame *frame)
{
    static const char no_pc[] = "their place in the bytecodes could not be told";
    static const char no_place[] = "their bytecode has no sure place in the text";
    const struct profile_source *source = profile_find_source(profile, frame->method);
    if (frame->bytecode_pc == PROFILE_UNKNOWN || frame->block == PROFILE_UNKNOWN)
        return no_pc;
    return source && source->reason ? source->reason : no_place;
}

static int by_falling_weight(const void *a, const void *b)
{
    double first = ((const struct lack *)a)->weight, second = ((const struct lack *)b)->weight;
    return (first < second) - (first > second);
}

static bool is_rare(const struct lack *lack)
{
    return lack->weight < lack->among / 1000;
}

static void add_note(struct profile *profile, const struct lack *lack)
{
    char share[16] = "Under 0.1";
    if (!is_rare(lack))
        snprintf(share, sizeof share, "%.1f", 100 * lack->weight / lack->among);
    profile_add_note(profile, "%s%% of the %sSmalltalk frames have %s%s%s.", share,
                     lack->is_of_innermost ? "innermost " : "", lack->detail, lack->reason ? ", because " : "",
                     lack->reason ?: "");
}

/* Nearly every profile has a few rare lacks, and a note for each would bury those that matter. */
static void add_notes(struct profile *profile, const lack_list *lacks)
{
    size_t rare_count = 0;
    ARRAY_FOREACH (lack, lacks)
        rare_count += is_rare(lack);
    AUTO_BUFFER struct buffer rare = {0};
    ARRAY_FOREACH (lack, lacks) {
        if (rare_count > 1 && is_rare(lack))
            buffer_printf(&rare, "%s%s%s%s", rare.size ? "; " : "", lack->detail, lack->reason ? ", because " : "",
                          lack->reason ?: "");
        else
            add_note(profile, lack);
    }
    if (rare.size)
        profile_add_note(profile, "Under 0.1%% of the Smalltalk frames have each of these: %s.", rare.data);
}

static void add_class_note(struct profile *profile, const double *weights)
{
    double total = (double)profile_summarize(profile).total;
    for (size_t id = 0; id < profile->frames.count; id++) {
        const struct profile_frame *frame = &profile->frames.items[id];
        if (weights[id] == 0 || !frame_is_new_object(frame) ||
            strcmp(frame->name, NAME_OF_NEW_OBJECT(NAME_OF_UNKNOWN_CLASS)) != 0)
            continue;
        if (weights[id] < total / 1000)
            profile_add_note(profile, "Under 0.1%s", UNKNOWN_CLASS_NOTE);
        else
            profile_add_note(profile, "%.1f%s", 100 * weights[id] / total, UNKNOWN_CLASS_NOTE);
    }
}

void detail_notes_add(struct profile *profile, bool only_of_texts)
{
    if (!profile->details)
        return;
    AUTO_FREE double *weights = weigh_frames(profile);
    lack_list lacks = {0};
    double total = 0, with_place = 0;
    for (size_t id = 0; id < profile->frames.count; id++) {
        const struct profile_frame *frame = &profile->frames.items[id];
        if (frame->kind != FRAME_SMALLTALK || weights[id] == 0)
            continue;
        total += weights[id];
        with_place += frame->bytecode_pc || frame->line ? weights[id] : 0;
        if (profile->details & DETAIL_LINE && frame->bytecode_pc && !frame->line &&
            !(only_of_texts && frame->bytecode_pc == PROFILE_UNKNOWN))
            count(&lacks, "no line", why_no_line(profile, frame), weights[id]);
        if (only_of_texts)
            continue;
        if (profile->details & DETAIL_RECEIVER && frame->receiver_class &&
            strcmp(frame->receiver_class, NAME_OF_UNKNOWN_CLASS) == 0)
            count(&lacks, "an unknown receiver", NULL, weights[id]);
        if (profile->details & DETAIL_BLOCK && frame->block == PROFILE_UNKNOWN)
            count(&lacks, "an unknown block", NULL, weights[id]);
    }
    if (lacks.count)
        qsort(lacks.items, lacks.count, sizeof *lacks.items, by_falling_weight);
    ARRAY_FOREACH (lack, &lacks) {
        lack->is_of_innermost = lack->reason && profile->has_only_innermost_lines;
        lack->among = lack->is_of_innermost ? with_place : total;
    }
    add_notes(profile, &lacks);
    ARRAY_FREE(&lacks);
    if (profile->details & DETAIL_CLASS)
        add_class_note(profile, weights);
}
