/* All recordings. A thread for each user stops those whose time or memory is up, and discards those that were
 * abandoned. */
#pragma once

#include "daemon/record/recording.h"

struct recordings;

struct recordings *recordings_new(const struct recording_source *source, uint64_t abandoned_after_ns);
void recordings_free(struct recordings *recordings);

enum recording_lifetime {
    KEPT_BY_ID,      /* it can be found by its id, and expires */
    KEPT_BY_REQUEST, /* the request that started it removes it */
};

/* As recording_new(), within the limits: -EDQUOT past them. */
int recordings_start(struct recordings *recordings, struct recording **recording, struct target *target,
                     const struct recording_options *options, enum recording_lifetime lifetime, struct error *error);

/* A reference, or NULL. Finding a recording puts off its expiry. */
struct recording *recordings_find(struct recordings *recordings, const char *id, const struct caller *caller);

/* References to those that can be found, in an array to free(). */
struct recording **recordings_list(struct recordings *recordings, const struct caller *caller, size_t *count);

/* Counts those of both lifetimes. */
uint32_t recordings_count(struct recordings *recordings, const struct caller *caller);

/* Stops the recording, and takes it off its user's account. The caller's reference stays good. */
void recordings_remove(struct recordings *recordings, struct recording *recording);
