/* The watch: since when history has been kept, how far, and where it was interrupted. It is small and lives in memory;
 * watch_table.c carries it over to the next daemon. Its lock is never held during I/O. Times are steady time. */
#pragma once

#include "daemon/model/vm_info.h"
#include "daemon/store/gaps.h"

#include <pthread.h>

/* Past these, the two oldest become one. */
enum {
    WATCH_MAX_HOST_GAPS = 512,
    WATCH_MAX_USER_GAPS = 64, /* of one user and reason */
    WATCH_MAX_GAPS = 4096,    /* then a user's gaps only grow longer, and not more */
};

struct watch_gap {
    struct span span;
    enum gap_reason reason;
    uint32_t uid; /* whose samples are missing; ALL_USERS for a gap of the whole host */
};

struct watch_state {
    uint64_t begun_ns;
    /* It moves on by the clock alone. If it moved with each write, it would tell when another user's VM last ran. */
    uint64_t until_ns;
    enum gap_reason ending; /* of the gap that follows `until_ns`, if nothing more is written */
    uint64_t expired_ns;    /* the latest cutoff of any retention so far */
    ARRAY(struct watch_gap) gaps;
    uint64_t revision, gaps_revision; /* they grow with each change that is worth a write; 0 means none yet */
};

struct watch {
    pthread_mutex_t lock;
    struct watch_state state;
    uint64_t stepped_ns;   /* this daemon's latest step, or 0 */
    uint64_t heartbeat_ns; /* the next `until_ns` */
    uint64_t cutoff_ns;    /* of this daemon's retention */
};

void watch_init(struct watch *watch);
void watch_destroy(struct watch *watch);

/* The sink has been given the samples up to that time. Returns whether the watch should be written now. */
bool watch_step(struct watch *watch, uint64_t time_ns);

/* For a clean stop. */
void watch_stop(struct watch *watch);

/* For a new, empty database. */
void watch_restart(struct watch *watch);

void watch_add_gap(struct watch *watch, struct watch_gap gap);

/* Forgets the gaps that had ended by then. */
void watch_expire(struct watch *watch, uint64_t cutoff_ns);
uint64_t watch_cutoff_ns(struct watch *watch);

/* Free the copy's `gaps`. */
struct watch_state watch_copy(struct watch *watch);
