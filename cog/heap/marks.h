/* Proves that some waiting Processes did not move for a while, also across scavenges.
 *
 * A Process waits for a lock only once in any one context. So if it is on the same list with the same context object at
 * two moments, it has waited all the time between. */
#pragma once

#include "cog/heap/epoch.h"
#include "util/array.h"
#include "util/map.h"

struct cog_mark {
    u64 process, list, context; /* addresses; the process is 0 once the mark no longer holds */
    bool is_first;              /* it is for the first in the queue of the mark before it */
};

/* Zeroed, it is empty. */
struct cog_marks {
    ARRAY(struct cog_mark) all;
    struct cog_epoch epoch; /* in which they have those addresses */
    struct map by_standing; /* cog_standing() in each epoch that they were followed to; 1 more than an index */
};

void cog_marks_clear(struct cog_marks *marks);

/* Notes where each stands. Beforehand, give all three addresses of a mark that of its Process. */
void cog_marks_set(struct cog_marks *marks, struct cog_reader *reader);

/* Young objects can be followed through one scavenge at a time, so call this between steps that take long. */
void cog_marks_follow(struct cog_marks *marks, struct cog_reader *reader);

/* Leaves only the marks of those that stand where they stood. */
void cog_marks_check(struct cog_marks *marks, struct cog_reader *reader);
