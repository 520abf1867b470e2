/* The timers that sample one process: one on each thread's own CPU time.
 *
 * A timer on each CPU would interrupt every other program too, and wake idle CPUs. These cost nothing while the VM
 * does not run, follow it from CPU to CPU, and let each VM have its own rate. */
#pragma once

#include "daemon/host/task.h"
#include "util/array.h"

struct timers {
    ARRAY(int) fds;
    uint64_t period_ns; /* 0 while they are off */
};

/* Threads that start later inherit a timer. On failure the old timers go on. */
int timers_set(struct timers *timers, const struct task *task, int program_fd, uint64_t period_ns);
void timers_stop(struct timers *timers);
