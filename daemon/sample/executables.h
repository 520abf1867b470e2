/* What the kernel holds for each VM executable: the table of where its interpreter keeps the frame pointer, and its
 * uprobes. VMs whose symbols come from the same files share both, and one of their users is charged. Use it on the
 * engine's loop. */
#pragma once

#include "daemon/sample/uprobes.h"

struct executables;

/* One VM's hold on its executable. The executable points to this struct, so do not move it until it is released. */
struct executable_use {
    struct executable *executable; /* NULL if its user had no room for another */
    struct uprobes *own_uprobes;   /* for this VM alone, if a private debug file gave their addresses */
    struct account *account;
    int fp_table; /* -1 if it has none */
};

struct executables *executables_new(struct sampler *sampler, struct jobs *jobs, bool use_uprobes);
/* Release every use first. This submits jobs that remove the uprobes, so the job pool must outlive the call. */
void executables_free(struct executables *executables);

void executables_acquire(struct executables *executables, struct executable_use *use, struct binary *binary,
                         struct task *task, struct account *account);
/* Tries again if they could not be set. */
void executable_use_set_uprobes(const struct executable_use *use);
/* A VM's own uprobes do not count, since they go with its first thread. */
bool executable_use_has_uprobes(const struct executable_use *use);
void executable_use_move(struct executable_use *use, struct account *account);
void executable_use_release(struct executable_use *use);

/* Lets go of the executables that no VM has used for a while. */
void executables_expire(struct executables *executables, u64 now_ns);
