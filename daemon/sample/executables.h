/* What the kernel side holds for each VM executable: its table of the interpreter's frame pointer, and its uprobes.
 * Safe from any thread. */
#pragma once

#include "daemon/host/task.h"
#include "daemon/sample/sampler.h"
#include "daemon/symbolize/binary.h"

struct executables;

struct executables *executables_new(struct sampler *sampler, bool use_uprobes);
void executables_free(struct executables *executables);

/* Returns its fp table, or -1 while too many others are in use. A success needs one executables_release(). */
int executables_acquire(struct executables *executables, struct binary *binary, struct task *process);
void executables_release(struct executables *executables, int table);

/* Sets the uprobes of those in use, and removes those that have been out of use for a while. The kernel takes tens of
 * milliseconds for each. Returns whether any are left. Only one thread may call it at a time. */
bool executables_maintain(struct executables *executables);

bool executables_use_uprobes(const struct executables *executables);
