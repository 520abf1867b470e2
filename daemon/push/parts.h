/* One VM's window of history, cut into pprof profiles that Pyroscope takes with its default limits. */
#pragma once

#include "profile/group.h"
#include "profile/profile.h"
#include "util/buffer.h"

enum {
    PART_MAX_STACKS = 16000,
    /* The server would cut a deeper stack at its inner end, and so charge the time to a caller. */
    PART_MAX_DEPTH = 1000,
    /* The server allows a profile 4 MiB, but one over its rate limiter's burst of 2 MiB gets status 429 on every
     * try. */
    PART_MAX_BYTES = 1 << 20,
};

/* Keeps only what `by` names: the server makes a series of each set of sample labels, and allows a tenant a few
 * thousand. */
uint32_t parts_copy_track(struct profile *to, const struct profile_track *track, const struct group_keys *by);

struct stack_copier {
    struct profile *to;
    const struct profile *from;
    uint32_t *frames; /* by frame of `from`: its id in `to` plus one; all 0 at first */
};

/* Gives a sample of `from` its stack in `to`, cut to PART_MAX_DEPTH. */
void parts_copy_stack(struct stack_copier *copier, struct profile_sample *sample);

struct parts {
    struct profile *profile;
    struct profile_sample *stacks; /* each once, in an order that is the same after a restart */
    size_t stack_count;
};

/* Takes the samples of [from_ns, to_ns) only: history gives the whole of a merged window that the range touches. */
void parts_init(struct parts *parts, const struct profile *timed, uint64_t from_ns, uint64_t to_ns,
                const struct group_keys *by);
void parts_free(struct parts *parts);

struct part {
    struct buffer pprof; /* not compressed */
    size_t stack_count;
    uint64_t samples;
};

/* As many stacks from `first` on as fit, but at least one and at most `max_stacks`. Free `part->pprof`. */
void parts_cut(const struct parts *parts, size_t first, size_t max_stacks, uint64_t time_ns, struct part *part);
