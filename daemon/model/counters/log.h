/* Gathers the counters and collections of a recording's VMs. It has no lock of its own. */
#pragma once

#include "daemon/model/vm_info.h"
#include "profile/profile.h"
#include "util/map.h"

/* A zeroed log is empty. */
struct counter_log {
    struct profile *profile; /* with no samples */
    struct map vms;          /* by track */
    size_t bytes;            /* of memory */
};

/* Quick enough for a sink's callback. */
void counter_log_add(struct counter_log *log, const struct vm_info *vm, const struct cog_last_collection *last);

/* Moves the counters and collections into `profile`, and leaves the log empty. */
void counter_log_move(struct counter_log *log, struct profile *profile);
void counter_log_clear(struct counter_log *log);
