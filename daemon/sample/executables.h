/* What the kernel side holds for each VM executable: its table of the interpreter's frame pointer, and its uprobes. VMs
 * whose symbols come from the same files share both, and one of their users is charged. Use it on the engine's loop. */
#pragma once

#include "daemon/sample/uprobes.h"

struct executables;

/* One VM's hold on its executable. It must stay where it is until it is released. */
struct executable_use {
    struct executable *executable; /* NULL if its user had no room for another */
    struct uprobes *own_uprobes;   /* where a private debug file gave their places */
    struct account *account;
    int fp_table; /* -1 if it has none */
};

struct executables *executables_new(struct sampler *sampler, struct jobs *jobs, bool use_uprobes);
/* Release every use first. It leaves jobs behind. */
void executables_free(struct executables *executables);

void executables_acquire(struct executables *executables, struct executable_use *use, struct binary *binary,
                         struct task *task, struct account *account);
void executable_use_move(struct executable_use *use, struct account *account);
void executable_use_release(struct executable_use *use);

/* Lets go of those that have been out of use for a while. */
void executables_expire(struct executables *executables, u64 now_ns);
