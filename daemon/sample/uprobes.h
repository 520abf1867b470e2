/* The two uprobes of one VM executable. Jobs set and remove them, since the kernel takes tens of milliseconds for each,
 * and reads the file. Use it on the engine's loop. */
#pragma once

#include "daemon/host/jobs.h"
#include "daemon/host/task.h"
#include "daemon/sample/sampler.h"
#include "daemon/symbolize/binary.h"

struct uprobes;

/* While the kernel sets a uprobe, it reads the file and holds up every fork on the host. A user could make that last,
 * on a mount of their own. */
static inline bool binary_takes_uprobes(const struct binary *binary)
{
    return !binary->reader.is_set;
}

/* The uprobes patch only `task`; or, if that is NULL, every process that maps the file. */
struct uprobes *uprobes_new(struct sampler *sampler, struct jobs *jobs, struct binary *binary, struct task *task);

/* Does nothing once the uprobes are set, and tries again after a failure. Call it for each user who needs them, since
 * one user's jobs may never run. */
void uprobes_set(struct uprobes *uprobes, struct account *account);
/* False for NULL. */
bool uprobes_are_set(const struct uprobes *uprobes);

void uprobes_free(struct uprobes *uprobes, struct account *account);
