/* The one spelling of a Process's label.
 *
 * Few Processes have an identity hash, and the collector moves them all. What does last is the bottom of the stack. So
 * a label is the Process's root frame under `--by process` and, if it has no name, the block that it was forked with:
 *
 *     Process worker (priority 40)
 *     Process (priority 40) from [] in Shop>>startWorkers */
#pragma once

#include "daemon/model/dump.h"
#include "profile/profile.h"

enum {
    PROCESS_ORIGIN_DEPTH = 3
};

/* Picks the forked block among the names of a stack's outermost frames, which come root first and are NULL past its
 * end. For a Process that was not forked, it is the root. NULL if the stack is cut, or the block does not run. */
const char *process_origin(const char *const outermost[PROCESS_ORIGIN_DEPTH]);

/* To be freed. `origin` may be NULL. */
char *process_label(const struct profile_track *track, const char *origin);

/* Numbers the Processes of a dump that would have the same label. */
struct dump_labels;

struct dump_labels *dump_labels_new(const struct dump *dump);
void dump_labels_free(struct dump_labels *labels);
/* To be freed. Ask once for each Process. */
char *dump_labels_next(struct dump_labels *labels, const struct dumped_process *process);
