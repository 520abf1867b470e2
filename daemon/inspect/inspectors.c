#include "daemon/inspect/inspectors.h"

#include "daemon/inspect/off_cpu.h"

const struct inspectors inspectors = {
    .followers = {[FOLLOWER_PROCESSES] = follow_processes,
                  [FOLLOWER_ALLOCATIONS] = follow_allocations,
                  [FOLLOWER_COLLECTIONS] = follow_collections},
    .find_waits = off_cpu_find_waits,
};
