/* Which Processes of a dump belong together. */
#pragma once

#include "daemon/model/dump.h"

/* Each list holds indices into the dump's Processes. */
struct process_lists {
    ARRAY(ARRAY(uint32_t)) all;
};

void process_lists_free(struct process_lists *lists);

/* In a deadlock, each Process waits for the next, and the last for the first. */
struct process_lists dump_list_deadlocks(const struct dump *dump);

/* For each deadlock, the other Processes that wait for one of its members, be it through others. */
struct process_lists dump_list_behind(const struct dump *dump, const struct process_lists *deadlocks);

/* Every Process is in one group, with all that have its state and frames and wait for the same class and holder. A
 * member of a deadlock is alone. The groups are in the order of their first Processes. */
struct process_lists dump_list_groups(const struct dump *dump);
