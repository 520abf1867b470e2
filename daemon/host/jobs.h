/* Work that may block on another user's process or files, kept away from the thread that drains samples.
 *
 * One thread does all of it as a rule. When a job has kept the others waiting, another thread is started, so a process
 * that stalls its reader delays no other for long. Safe from any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct jobs;

typedef void job_function(void *context, uint32_t argument);

struct jobs *jobs_new(void *context);

/* Returns false if a job is stuck. The jobs and their context must then stay as they are. */
bool jobs_free(struct jobs *jobs);

/* Equal jobs never run at once, and one that is already waiting is not added again. */
void jobs_submit(struct jobs *jobs, job_function *function, uint32_t argument);
/* The same, ahead of all that wait. */
void jobs_submit_first(struct jobs *jobs, job_function *function, uint32_t argument);

/* Starts a thread if jobs are held up. Returns whether any are waiting. */
bool jobs_check(struct jobs *jobs);

/* Whether any job of that function that was submitted before then is unfinished. */
bool jobs_pending(struct jobs *jobs, job_function *function, uint64_t before_ns);
