/* Jobs: work that may block on a user's process or files, and so must stay off the engine's loop. Safe from any thread.
 *
 * One thread does all of it as a rule. When a job has kept others waiting, another thread is started. Users take turns,
 * and each job holds one of its user's job threads, so a process that stalls its readers delays only its own user. */
#pragma once

#include "daemon/host/account.h"

#include <sys/queue.h>

struct jobs;

/* Put it first in a struct of your own, which `run` may free. */
struct job {
    void (*run)(struct job *job);
    struct account *account;
    bool is_urgent; /* it goes ahead of its user's jobs that are not */
    TAILQ_ENTRY(job) link;
};

struct jobs *jobs_new(void);

/* Waits a few seconds for the jobs that are left. False if one is stuck: what it uses must then not be freed. */
bool jobs_free(struct jobs *jobs);

void jobs_submit(struct jobs *jobs, struct job *job);

/* Starts a thread if jobs are held up. Returns whether any are, and so whether to call it again soon. */
bool jobs_check(struct jobs *jobs);
