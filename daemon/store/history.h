/* History: every VM's samples at the daemon's rate, its counters and its dumps, on disk, also after the VM is gone.
 *
 * Every function may be called from any thread but a sink's callback. Queries see all that the sink has been given, so
 * call engine_sync() first where the last moments matter. Times are steady time (daemon/host/clock.h), and a range
 * leaves out its end. */
#pragma once

#include "daemon/model/dump.h"
#include "daemon/model/sink.h"
#include "daemon/store/gaps.h"
#include "profile/summary.h"

enum {
    HISTORY_LABELS_SIZE = 1024,
    HISTORY_MIN_BYTES = 1 << 20, /* the smallest `max_bytes` */
    HISTORY_MAX_VMS_LISTED = 2000,
    HISTORY_MAX_BUCKETS = 2000,
    HISTORY_MAX_SERIES = 100,
};

struct history;

struct history_options {
    const char *state_dir; /* made if it is missing */
    uint32_t rate_hz;
    uint64_t retention_ns;
    uint64_t max_bytes;
    const char *labels; /* the daemon's own, KEY=VALUE,KEY=VALUE; or NULL */
};

/* Fails only where the operator must decide: wrong options, a folder that cannot be used, a store of a newer version,
 * or one that another daemon holds. A full disk or a damaged store is no failure; history_status() tells of it.
 * It resumes the steady time of the daemon that wrote the store, so take no such time before it.
 * It starts no thread, so capabilities can still be dropped afterwards. */
int history_open(struct history **opened, const struct history_options *options, struct error *error);

/* Starts the thread that writes. Then give history_sink() to engine_add_sink(). */
int history_start(struct history *history, struct error *error);
struct sink *history_sink(struct history *history);

/* Writes what is left. Remove the sink from the engine first. */
void history_close(struct history *history);

struct history_vm {
    struct vm_info info;    /* as last seen */
    uint64_t whole_from_ns; /* history has dropped, or failed to store, none of its samples from this time on */
    char daemon_labels[HISTORY_LABELS_SIZE]; /* of the daemon that saw it last */
    uint64_t first_ns, last_ns;              /* the span of its stored samples; 0 if it has none */
    uint64_t samples;
};

struct history_query {
    uint64_t from_ns, to_ns; /* a `to_ns` of 0 means no end */
    uint32_t uid;            /* only this user's VMs and samples, or ALL_USERS */
    /* Narrows further; NULL accepts all. It must not call history. Only `info` and `daemon_labels` are filled in. */
    bool (*accepts)(const struct history_vm *vm, void *context);
    void *context;
    enum frame_detail details; /* those that a profile's frames are to have */
};

/* The VMs that ran within the range, those that still run included, oldest first, as an array to free(). If there are
 * more than HISTORY_MAX_VMS_LISTED, only the newest are listed. */
int history_vms(struct history *history, const struct history_query *query, struct history_vm **vms, size_t *count,
                struct error *error);

enum history_detail {
    HISTORY_TOTALS,          /* samples that differ only in time are one, with time 0: for formats with no time axis */
    HISTORY_TIMED,           /* samples keep their times, and the profile has the VMs' counters */
    HISTORY_TIMED_OR_TOTALS, /* timed, unless that needs more thinning: the numbers are always those of the totals */
};

/* A profile of the range, with no samples if there are none; -ENOENT if no VM that the query accepts ran in it.
 *
 * Memory is bounded whatever the range: past the limits in docs/history.md the samples are thinned, with each VM's
 * total kept. Where that happened, or coarse windows widened the range (`start_ns` and `end_ns` are the real edges),
 * or samples are damaged, the profile has one label HISTORY_NOTE for each: a sentence to show to the user. */
#define HISTORY_NOTE PROFILE_NOTE_KEY
int history_profile(struct history *history, const struct history_query *query, enum history_detail detail,
                    struct profile **profile, struct error *error);

/* The gaps within the range and before now, for the VMs that the query accepts. The range is in Unix time. */
int history_gaps(struct history *history, const struct history_query *query, struct gaps *gaps, struct error *error);

struct history_bucket {
    double cpu_seconds, gc_seconds; /* `gc_seconds` is part of `cpu_seconds` */
    /* Each counter's figure (counters/figures.h) times its duration: for a running total, how much it grew. */
    double integrals[COUNTER_COUNT];
    float known_s[COUNTER_COUNT]; /* for how long it is known of at least one VM */
    uint64_t dump_ns;             /* of its last dump, or 0 */
};

struct history_series {
    char vm_id[VM_ID_SIZE]; /* empty in a last series that sums the VMs past HISTORY_MAX_SERIES */
    uint32_t pid;
    char image[sizeof((struct vm_info *)0)->image];
    struct history_bucket *buckets;
};

/* Buckets are a round number of seconds wide and start on a multiple of that, so they may reach past the range. */
struct history_timeline {
    uint64_t start_ns, bucket_ns;
    uint32_t bucket_count;
    ARRAY(struct history_series) series; /* the VMs that have samples or counters in the range, the busiest first */
    struct history_bucket *sums;         /* of all series */
    struct history_bucket range;         /* the sums over exactly the range, whatever the buckets are */
    struct gaps gaps;                    /* within the buckets */
};

/* At most `max_buckets` (2 to HISTORY_MAX_BUCKETS). The buckets are round on the wall clock, so here the range and the
 * result are in Unix time. A `to_ns` of 0 means now. */
int history_timeline(struct history *history, const struct history_query *query, uint32_t max_buckets,
                     struct history_timeline *timeline, struct error *error);
void history_timeline_free(struct history_timeline *timeline);

/* Stores the dump at once, so the call waits for the disk. */
void history_add_dump(struct history *history, const struct vm_info *vm, const struct dump *dump);
/* The same for one that `asker` asked for. It outlasts the others. The call first waits until the asker has held the
 * store for no more than a twentieth of the time, but never for more than 2 s in all. Then it fails with -ETIMEDOUT,
 * or with -EINPROGRESS if the write has begun and may still succeed. */
int history_add_asked_dump(struct history *history, uint32_t asker, const struct vm_info *vm, const struct dump *dump,
                           struct error *error);

struct history_dump {
    struct vm_info vm;
    struct dump dump;
    uint64_t previous_ns, next_ns; /* the times of that VM's neighbouring dumps, or 0 */
};

/* Finds the last dump up to `at_ns` of a VM that the query accepts, or else the first one after; -ENOENT if there is
 * none. The query's range is not used. */
int history_dump(struct history *history, const struct history_query *query, uint64_t at_ns, struct history_dump *found,
                 struct error *error);

enum history_state {
    HISTORY_OK,
    HISTORY_DISK_FULL, /* new samples are dropped until there is room; stored ones can be read */
    HISTORY_RECOVERED, /* a damaged store was set aside, and a new one works */
    HISTORY_FAILED,    /* nothing that is stored now will last; it is tried again at each flush */
    HISTORY_DAMAGED,   /* some stored samples are unreadable and are left out; the rest works */
};

/* "ok", "disk_full", "recovered", "failed" or "damaged" */
const char *history_state_name(enum history_state state);

struct history_status {
    enum history_state state;
    struct error error; /* the cause and the cure; empty while the state is HISTORY_OK */
    uint64_t file_bytes, max_bytes, retention_ns;
    uint64_t limit_bytes; /* `max_bytes`, or less where the disk has less room */
    /* The remaining fields cover only the user that was asked for. A time is 0 where there is no such sample. */
    uint64_t used_bytes;
    uint64_t oldest_ns;       /* how far back history really reaches */
    uint64_t oldest_exact_ns; /* from here on, no sample has been merged into a window */
    uint64_t samples;
    uint64_t dropped_samples; /* since the daemon started: the queue was full, or a write failed */
};

/* `uid` may be ALL_USERS. */
void history_status(struct history *history, uint32_t uid, struct history_status *status);

/* Negative, with the reason, while the state is HISTORY_DISK_FULL or HISTORY_FAILED. It never waits for the disk: it
 * tells what the last write found, and has the next one come within 8 s. */
int history_check(struct history *history, struct error *error);
