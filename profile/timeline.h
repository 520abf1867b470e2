/* A profile's samples in the order of time, for the formats that have a time axis.
 *
 * There is a lane for each thread of each VM; the keys `process` and `cpu` of --by split lanes further, and
 * --merge-lanes makes one of all. Within a lane spans never overlap, whatever order the samples came in, and each lasts
 * exactly as long as its weight says. Frames that would be shown alike are one frame. It borrows the profile's texts.
 */
#pragma once

#include "profile/format.h"

struct timeline_stack {
    uint32_t parent, frame, depth; /* stack 0 is the empty one, and no span has it */
};

/* Neighbouring samples with one stack. */
struct timeline_span {
    uint64_t start_ns, duration_ns; /* since `origin_ns` */
    uint64_t weight;
    uint32_t stack, sample_count;
};

struct timeline_lane {
    const struct profile_track *track;
    char *vm_name;
    char *name; /* within the VM */
    uint64_t weight;
    ARRAY(struct timeline_span) spans;
};

struct timeline {
    uint64_t origin_ns;   /* Unix time */
    uint64_t duration_ns; /* to the end of the last span */
    bool has_times;       /* otherwise spans just follow one another */
    bool is_by_process, is_merged;
    struct profile_track merged_track; /* the merged lane's: its VM, if the profile has only one */
    ARRAY(const struct profile_frame *) frames;
    ARRAY(struct timeline_stack) stacks;
    ARRAY(struct timeline_lane) lanes; /* the heaviest first */
};

/* With `split_lines`, frames that differ in file or line stay apart. The versions of a method that shows its
 * lines always do. */
void timeline_build(struct timeline *timeline, const struct profile *profile, const struct format_options *options,
                    bool split_lines);
void timeline_free(struct timeline *timeline);

/* Follows a lane from stack to stack, at a cost in proportion to the frames that change. */
struct timeline_walker {
    const struct timeline *timeline;
    /* Either may be NULL. `depth` is 0 for a root. */
    void (*on_leave)(void *context, uint32_t frame, uint32_t depth);
    void (*on_enter)(void *context, uint32_t frame, uint32_t depth);
    void *context;
    ARRAY(uint32_t) path; /* the current stack and its ancestors, the root first */
};

/* Returns the number of frames left and entered. */
size_t timeline_walk_to(struct timeline_walker *walker, uint32_t stack);
