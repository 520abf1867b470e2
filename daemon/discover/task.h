/* One process, held so that a reused pid cannot take its place. Its memory and its /proc files can block for as long
 * as the process likes, so they are read only by jobs (daemon/engine/jobs.h), or by the thread of a request. */
#pragma once

#include "cog/memory.h"
#include "daemon/engine/vm_info.h"
#include "util/buffer.h"

#include <stdatomic.h>

struct task_users {
    uint32_t owner; /* who may see it besides root: 0 unless it is wholly one user's, and dumpable */
    uint32_t real, effective;
    uint32_t payer; /* who started it, and so is charged for it */
};

struct task {
    struct cog_memory memory; /* first, so that its callback finds the rest */
    atomic_uint references;
    uint32_t pid;
    int pidfd, folder;
    struct task_users users; /* when it was opened */
    int memory_fd;           /* open from task_open_memory() on; it never follows an exec */
};

/* NULL if it is gone. */
struct task *task_open(uint32_t pid);
int task_open_memory(struct task *process);
struct task *task_hold(struct task *process);
void task_release(struct task *process);

bool task_has_exited(const struct task *process);

/* Appends a file of /proc/PID, or as much as `limit` allows. */
int task_read_file(const struct task *process, const char *name, struct buffer *text, size_t limit);

/* Calls `visit` with each number that is a name in `path` under `folder`: the processes, or a process's threads. */
void visit_numbered_entries(int folder, const char *path, void (*visit)(void *context, uint32_t id), void *context);

/* users.c: false if the process is gone. */
bool task_read_users(const struct task *process, struct task_users *users);

/* describe.c: fills in what /proc tells. False if the process is gone, or is only ldd looking at a VM. */
bool task_describe(const struct task *process, struct vm_info *info);
