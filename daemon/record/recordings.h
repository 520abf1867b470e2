/* All recordings. A thread for each user stops those whose time or memory is up, and discards those that were
 * abandoned. An abandoned one that has stopped cannot be taken again, so it stays longer while there is ample room. */
#pragma once

#include "daemon/record/top.h"

enum {
    STOPPED_PATIENCE_FACTOR = 15,    /* times `abandoned_after_ns` */
    SHARED_TOP_PATIENCE_SECONDS = 4, /* after its next table was due */
    MAX_SHARED_TOPS_PER_USER = 32,
};

struct recordings;

struct recordings *recordings_new(const struct recording_source *source, uint64_t abandoned_after_ns);
void recordings_free(struct recordings *recordings);

enum recording_lifetime {
    KEPT_BY_ID,      /* it can be found by its id, and expires */
    KEPT_BY_REQUEST, /* the request that started it removes it */
    KEPT_BY_POLLS,   /* that of a shared top */
};

/* As recording_new(), within the limits: -EDQUOT past them. */
int recordings_start(struct recordings *recordings, struct recording **recording, struct target *target,
                     const struct recording_options *options, enum recording_lifetime lifetime, struct error *error);

/* A reference, or NULL. Finding a recording puts off its expiry. */
struct recording *recordings_find(struct recordings *recordings, const char *id, const struct caller *caller);

/* References to those that can be found, in an array to free(). */
struct recording **recordings_list(struct recordings *recordings, const struct caller *caller, size_t *count);

/* A reference to the top that the user shares under that key, or NULL. Finding it puts off its expiry. */
struct top *recordings_find_top(struct recordings *recordings, uint32_t uid, const char *key);

/* Takes the top's recording over from the request that started it, and keeps it while it is found now and then. Fails
 * with -EEXIST if another request has been quicker, and with -EDQUOT. */
int recordings_share_top(struct recordings *recordings, struct top *top, const char *key, struct error *error);

/* Counts those of every lifetime. */
uint32_t recordings_count(struct recordings *recordings, const struct caller *caller);

/* Stops the recording, and takes it off its user's account. The caller's reference stays good. */
void recordings_remove(struct recordings *recordings, struct recording *recording);
