/* Finds the cycles of Processes that wait for each other, and tells the real ones from those that a reading only shows
 * because its stacks are of different moments.
 *
 * Two readings that merely look alike prove nothing: a busy program is in the same few states again and again. But a
 * Process waits for a lock only once in any one context. So the members of a cycle are marked with their contexts, the
 * Processes are read again, and the marks are checked. If they hold, the members stood still for the whole of the
 * second reading, and what it says of them was true at one moment.
 *
 * A Semaphore may let several Processes in. There the first in its queue is marked too, which proves that nobody left
 * or entered, and the second reading must show of every other Process that it is not inside. */
#pragma once

#include "cog/heap/holders.h"

struct cog_mark {
    u64 process, list, context; /* addresses; the process is 0 once the mark no longer holds */
    bool is_first;              /* in the queue of the mark before it */
};

/* A zeroed search has found nothing. */
struct cog_deadlock_search {
    /* Of the last reading that was judged. */
    u32 confirmed, unconfirmed; /* cycles */
    bool lacks_holders;         /* so it may have cycles that do not show */
    bool has_semaphore;         /* in a cycle */

    struct map members; /* the addresses of all that have been in a cycle */
    ARRAY(struct cog_mark) marks;
    struct cog_epoch epoch;      /* in which the marks have those addresses */
    struct map mark_by_standing; /* in each epoch that they were followed to; 1 more than an index */
};

void cog_deadlock_search_clear(struct cog_deadlock_search *search);

/* Call it after each reading, once the holders have caught up. It sets each Process's `holder` and `is_deadlocked`, and
 * marks the cycles for the next. A reading without a cycle costs no read of the VM. */
void cog_deadlock_search_judge(struct cog_deadlock_search *search, struct cog_processes *processes);

/* For when an earlier reading has taken the place of the last. It keeps the verdicts that it had. */
void cog_deadlock_search_recount(struct cog_deadlock_search *search, struct cog_processes *processes);

/* The marks can be followed through one scavenge, so call this between steps that take long. */
void cog_deadlock_search_follow(struct cog_deadlock_search *search, struct cog_reader *reader);
