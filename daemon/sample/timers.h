/* The timers that sample one process: one on each thread's own CPU time.
 *
 * A timer on each CPU would interrupt every other program too, and wake idle CPUs. These cost nothing while the VM
 * does not run, follow it from CPU to CPU, and let each VM have its own rate. */
#pragma once

#include "daemon/host/task.h"
#include "util/array.h"

enum {
    MAX_TIMED_THREADS = 256 /* the oldest, of those that a process has when its timers are opened */
};

struct timers {
    ARRAY(int) fds;
    uint64_t period_ns; /* 0 while they are off */
    uint32_t untimed_threads;
};

/* Opens the timers, switched off; threads that start later inherit one. This blocks while the process is in the middle
 * of an exec, which its user can make last. */
int timers_open(struct timers *timers, const struct task *task, int program_fd, uint64_t period_ns);
/* Stops `timers`, starts `opened` in their place, and takes over its descriptors. */
void timers_replace(struct timers *timers, const struct timers *opened);
void timers_stop(struct timers *timers);
