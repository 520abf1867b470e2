/* The store proper: samples in, profiles out. It has no thread and does not know the engine; history.c adds both.
 *
 * Samples wait in the intake until a flush. One lock guards the database, and is held only while rows are read or
 * written: decoding and merging happen outside it. Every function may be called from any thread. */
#pragma once

#include "daemon/store/history.h"
#include "daemon/store/intake.h"
#include "daemon/store/store_file.h"
#include "daemon/store/watch.h"

#include <pthread.h>

struct store {
    struct intake *intake; /* history.c adds the samples here */
    struct watch watch;    /* and the engine's steps here */
    uint32_t rate_hz;
    uint64_t retention_ns, max_bytes, segment_span_ns;
    char labels[HISTORY_LABELS_SIZE];

    pthread_mutex_t lock;
    struct store_file file;
    struct database database; /* while it is closed, it reads as empty */
    struct block_packer *packer;
    uint64_t generation; /* grows when the database is replaced, and its rows mean something else */
    struct room room;    /* as last measured */
    bool has_ended_old_vms, has_told_of_disk;
    uint64_t saved_clock; /* the clock_revision() that the database has, or 0 */
    uint64_t saved_watch; /* likewise, the watch's revision */
    /* A failure lasts until a write works, and a misplacement until the files are in their folder again. Damage is
     * shown for the rest of the run. */
    struct store_trouble {
        enum history_state state;
        struct error error;
    } failure, misplacement, damage;
    uint64_t failed_ns;                 /* monotonic: of the latest failure */
    uint64_t postponed_ns, patience_ns; /* since when samples cannot be written, or 0; and how long they then wait */

    pthread_mutex_t stoppage_lock; /* never held during I/O */
    struct store_trouble stoppage; /* the misplacement or else the failure, as of the last store_unlock() */
};

int store_open(struct store **opened, const struct history_options *options, struct error *error);

/* Flushes first. */
void store_close(struct store *store);

/* Writes all that the intake holds, and makes room for it. Returns false if any of that failed; store_status() says
 * why. */
bool store_flush(struct store *store);

/* Puts the folder and the files back if they were removed, as a flush does too. */
void store_mend(struct store *store);

/* Why new samples are not being kept, or HISTORY_OK. It does not wait for the database. */
struct store_trouble store_stoppage(struct store *store);

/* Drops what had ended by `cutoff_ns`. */
void store_expire(struct store *store, uint64_t cutoff_ns);

/* If the store is near its size limit, merges or drops one thing and returns true. */
bool store_shrink(struct store *store);

/* As in history.h, but they see only what is flushed, and a range must have both ends. */
int store_vms(struct store *store, const struct history_query *query, struct history_vm **vms, size_t *count,
              struct error *error);
int store_profile(struct store *store, const struct history_query *query, enum history_detail detail,
                  struct profile **profile, struct error *error);
int store_timeline(struct store *store, const struct history_query *query, uint32_t max_buckets,
                   struct history_timeline *timeline, struct error *error);

int store_gaps(struct store *store, const struct history_query *query, struct gaps *gaps, struct error *error);

int store_dump(struct store *store, const struct history_query *query, uint64_t at_ns, struct history_dump *found,
               struct error *error);

/* Writes at once. The VM must have been flushed. Returns whether it is stored. */
bool store_add_dump(struct store *store, const struct vm_info *vm, const struct dump *dump);
/* The same for one that someone asked for, with -ENOENT if the VM is not flushed. `locked_ns` is how long it kept
 * others from the store. */
struct packed_block store_pack_asked_dump(const struct dump *dump);
int store_add_asked_dump(struct store *store, const struct vm_info *info, const struct packed_block *block,
                         uint64_t *locked_ns, struct error *error);

/* The status includes what is not yet flushed. Samples before `from_ns` count as expired. */
void store_status(struct store *store, uint32_t uid, uint64_t from_ns, struct history_status *status);

/* The rest is for the files of this folder. */

/* A piece of work that takes the lock several times keeps one `generation`, at first 0, and fails if the database is
 * replaced in between. */
struct database *store_lock(struct store *store, uint64_t *generation);

/* Deals with a failure of the database, and returns it as -EIO. */
int store_unlock(struct store *store, struct error *error);

/* Merges or drops the thing whose turn it is. Returns false if there was none, or that failed. */
bool store_free_one(struct store *store);

/* Makes room for what the intake holds and for `other_bytes`. Returns with the lock, and with how much one transaction
 * may write. */
uint64_t store_make_room(struct store *store, uint64_t other_bytes);

/* The part of a flush that writes the lines and texts of the stored samples. */
void store_flush_methods(struct store *store);

/* Call these with the lock. */
void store_mend_files(struct store *store);
struct room store_measure_room(struct store *store);
uint64_t store_used_bytes(struct database *database);
/* The segment of the user's asked dump that is to go first: of the VM that has the most, the one whose neighbours lie
 * closest together. */
int64_t store_least_needed_dump(struct database *database, uint32_t uid);
/* If a VM still adds to the segment in `row`, ends it and writes the rest. */
void store_finish_segment(struct store *store, int64_t row);

struct segments;

/* Gives a profile of the query's range the counters of these segments. */
int store_add_counters(struct store *store, uint64_t *generation, const struct segments *segments,
                       const struct history_query *query, struct profile *profile, struct error *error);

void store_note_damaged_samples(struct store *store);
