/* What one Process waits for, and which Semaphores it holds. docs/locks.md has the rules.
 *
 * The VM knows only the list that a Process is on. What that list belongs to shows in the receivers of the innermost
 * frames, and counts only if a variable of the receiver holds that very list. */
#pragma once

#include "cog/heap/epoch.h"
#include "cog/walker.h"
#include "util/array.h"
#include "util/map.h"

/* History keeps these numbers: add only at the end. */
enum cog_wait_kind {
    COG_WAIT_UNKNOWN,
    COG_WAIT_SEMAPHORE,
    COG_WAIT_MUTEX,
    COG_WAIT_MONITOR,
    COG_WAIT_DELAY,
    COG_WAIT_SHARED_QUEUE,
    COG_WAIT_SOCKET,
    COG_WAIT_KIND_COUNT,
};

struct cog_wait {
    u8 kind;          /* enum cog_wait_kind */
    bool is_lock;     /* it wants to enter a critical section, and not just a signal */
    bool has_timeout; /* the wait ends by itself */
};

/* Whether nothing but the holder's release ends the wait. */
static inline bool cog_wait_needs_holder(struct cog_wait wait)
{
    return wait.is_lock && !wait.has_timeout;
}

/* The name of its class, or NULL. */
const char *cog_wait_kind_name(enum cog_wait_kind kind);

struct cog_hold {
    u64 semaphore; /* a place (epoch.h) */
    bool is_sure;  /* else the Process is just taking it or giving it back */
};

/* Zeroed, it says that nothing is known. */
struct cog_locks {
    struct cog_wait wait;
    bool may_have_timeout; /* so that no cycle through it is surely a deadlock */
    bool knows_holds;      /* the whole stack was looked at */
    /* Places. A lock names its owner, or else is a Semaphore, whose holders show on their own stacks. */
    u64 owner, semaphore;
    u64 era;                  /* the shortest of those places that matter to a deadlock; 0 if there are none */
    u64 standing;             /* as cog_standing() */
    bool stands_in_old_space; /* so that its standing outlasts scavenges */
    u32 first_hold, hold_count;
    u64 holds_hash;
};

/* Set `vm`, and leave the rest zeroed. */
struct cog_wait_reader {
    const struct cog_vm *vm;
    ARRAY(struct cog_hold) holds;
    struct map slots; /* of variables, by class index and name */
    u64 slots_era;
    ARRAY(u64) learned; /* the keys that the last stack added */
};

void cog_wait_reader_clear(struct cog_wait_reader *reader);
/* For when objects moved while it read the last stack. */
void cog_wait_reader_forget_classes(struct cog_wait_reader *reader);

/* For a stack that has just been walked, in that epoch. */
struct cog_locks cog_locks_read(struct cog_wait_reader *reader, const struct cog_epoch *epoch, bool is_waiting,
                                struct spur_object process, const struct cog_frames *stack,
                                const struct cog_activation *activations);

/* Forgets what an earlier walk of the same frames saw differently. */
void cog_locks_keep_common(struct cog_locks *locks, const struct cog_locks *earlier);

/* A hash of the places of a Process's list and innermost context. While it stays, so do the Process's outer frames. */
u64 cog_standing(const struct cog_eras *eras, u64 list, u64 context);
u64 cog_standing_of(const struct cog_vm *vm, const struct cog_eras *eras, struct spur_object process);

/* Whether the frame of that name takes a Semaphore which is not that of a Mutex. Either name may be NULL. */
bool cog_frame_takes_semaphore(const char *name, const char *caller);
