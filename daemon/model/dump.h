/* Every Smalltalk Process of one VM, as plain data. */
#pragma once

#include "cog/heap/processes.h"
#include "util/log.h"

/* History stores these bits on disk, so add new ones only at the end. */
enum dump_note {
    DUMP_LACKS_PROCESSES = 1 << 0, /* these two only in stored dumps that tell neither the cause nor a count */
    DUMP_PAST_LIMIT = 1 << 1,
    DUMP_LACKS_RUNNING = 1 << 2,
    DUMP_SWITCHED = 1 << 3,
    DUMP_IN_COLLECTION = 1 << 4,
    DUMP_OUT_OF_TIME = 1 << 5,
    DUMP_MET_FULL_GC = 1 << 6,
    DUMP_KEPT_MOVING = 1 << 7,
    DUMP_DAMAGED = 1 << 8,
    DUMP_PAST_PROCESS_LIMIT = 1 << 9,
    DUMP_PAST_OBJECT_LIMIT = 1 << 10,
    DUMP_PAST_FRAME_LIMIT = 1 << 11,
    DUMP_PAST_NAME_LIMIT = 1 << 12,
    DUMP_LACKS_COUNT = 1 << 13,
    DUMP_UNCONFIRMED_CYCLE = 1 << 14,
    DUMP_LACKS_HOLDERS = 1 << 15,
    DUMP_CUT_HOLDERS = 1 << 16,
};

/* `name` and each frame are indices into the dump's `names`. From `first_frame` on come `native_count` native and
 * kernel frames, then the Smalltalk ones, each group with the innermost first. */
struct dumped_process {
    uint32_t name, hash, priority;
    enum cog_process_state state;
    uint32_t first_frame, native_count, smalltalk_count;

    uint32_t id;         /* from dump_ledger.h; in a dump that did not look at locks, the hash */
    bool is_id_inferred; /* some dump knew it only by its likeness to a Process of the one before */
    struct cog_wait wait;
    bool is_deadlocked;
    uint32_t holder; /* of what it waits for: 1 more than an index into `processes`, or 0 */

    uint64_t oop; /* in the dump's `eras`, or 0. History does not keep it. */
};

/* A zeroed dump is empty. */
struct dump {
    uint64_t time_ns; /* steady time */
    uint32_t notes;
    struct cog_process_count left_out;
    ARRAY(struct dumped_process) processes; /* the running one first, then by state and falling priority */
    ARRAY(uint32_t) frames;
    struct text_table names;
    bool has_locks; /* false in those that earlier releases stored */

    /* What its addresses mean. History does not keep these. */
    struct cog_eras eras;
    uint64_t eden_start, collections;

    /* Empty unless details were asked for. History keeps neither. */
    ARRAY(uint32_t) detailed_frames; /* for each of `frames`, its name with those details */
    ARRAY(char *) detail_notes;
};

void dump_free(struct dump *dump);

/* Whether Processes may be missing beyond those in `left_out`. */
bool dump_may_lack_more(const struct dump *dump);
/* Whether it may have deadlocks beyond those that it shows. */
bool dump_may_lack_deadlocks(const struct dump *dump);
/* How many stacks end in [truncated]. */
uint32_t dump_count_truncated(const struct dump *dump);

/* Gives each sentence for the reader on what is missing, and why. */
void dump_list_notes(const struct dump *dump, void (*add)(void *context, const char *note), void *context);
