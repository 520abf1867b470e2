/* The filters that every output can pass through. They apply in the order of the fields. */
#pragma once

#include "profile/group.h"
#include "profile/pattern.h"
#include "profile/profile.h"
#include "util/frame_names.h"

enum filter_pattern {
    FILTER_FOCUS,  /* only the samples with such a frame */
    FILTER_IGNORE, /* only the samples with none */
    FILTER_KEEP,   /* only such frames */
    FILTER_HIDE,   /* only the other frames */
    FILTER_PATTERN_COUNT,
};

/* A zeroed one changes nothing. It holds its texts, so it may be copied and kept. */
struct profile_filter {
    char patterns[FILTER_PATTERN_COUNT][PATTERN_MAX_SIZE + 1];
    bool smalltalk_only, hide_native, fold_recursion, skip_shared_callers, invert;
    uint8_t unseen_details; /* enum frame_detail: the patterns match the names without these */
};

/* focus, ignore, keep, hide */
const char *filter_pattern_name(enum filter_pattern which);

/* Adds `text` as another alternative. Returns 0 or -EINVAL. */
int filter_add_pattern(struct profile_filter *filter, enum filter_pattern which, const char *text, struct error *error);

bool filter_is_set(const struct profile_filter *filter);

/* A new profile that shows `details`, with a note of what was done to it; or NULL where nothing would change. `focus`
 * and `ignore` also see the roots that `by` will add. */
struct profile *filter_apply(const struct profile_filter *filter, const struct group_keys *by,
                             enum frame_detail details, const struct profile *profile);

/* The sum of the weights that `focus` and `ignore` leave. The other filters keep every sample. */
uint64_t filter_total(const struct profile_filter *filter, const struct group_keys *by, enum frame_detail details,
                      const struct profile *profile);
