/* Finds the thread of a VM that runs Smalltalk. Pharo's --worker moves Smalltalk off the main thread. The kernel
 * programs learn that from their first sample there, but a VM that is idle, or has no timers, gives none. */
#pragma once

#include "cog/objects.h"
#include "daemon/host/task.h"
#include "daemon/sample/sampler.h"

/* Returns the thread's id, or 0 if no thread is on Smalltalk's stacks. It may block. */
uint32_t vm_thread_find(struct sampler *sampler, const struct task *task, const struct cog_vm *vm);
