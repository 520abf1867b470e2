/* Finds the cycles of Processes that wait for each other, and tells the real ones from those that a reading only shows
 * because its stacks are of different moments.
 *
 * Two readings that merely look alike prove nothing: a busy program is in the same few states again and again. So the
 * members of a cycle are marked (marks.h), read again, and the marks are checked. If they hold, the members stood still
 * for the whole of the second reading, and what it says of them was true at one moment.
 *
 * A Semaphore names no owner, and may let several Processes in. There the first in its queue is marked too, which
 * proves that nobody left or entered, and the second reading must show of every other Process that it is not inside.
 * That is the caller's next refresh. */
#pragma once

#include "cog/heap/lock_holders.h"
#include "cog/heap/marks.h"

/* A zeroed search has found nothing. */
struct cog_deadlock_search {
    /* Of the last reading. */
    u32 confirmed, unconfirmed; /* cycles */
    bool lacks_holders;         /* so it may have cycles that do not show */

    struct map members;     /* the addresses of all that have been in a cycle */
    struct cog_marks marks; /* of the cycles that have a Semaphore; follow them between slow steps */
};

void cog_deadlock_search_clear(struct cog_deadlock_search *search);

/* Call it after each reading. It sets each Process's `holder` and `is_deadlocked`. Without a cycle, it reads again only
 * the Processes whose locks have moved. */
void cog_deadlock_search_judge(struct cog_deadlock_search *search, struct cog_processes *processes);

/* For when an earlier reading has taken the place of the last. That keeps the verdicts that it had. */
void cog_deadlock_search_recount(struct cog_deadlock_search *search, struct cog_processes *processes);
