/* Which thread of a VM runs Smalltalk. Pharo's --worker moves it off the main thread. The kernel side learns that from
 * its first sample there, but a VM that is idle, or has no timers, gives none. */
#pragma once

#include "cog/objects.h"
#include "daemon/host/task.h"
#include "daemon/sample/sampler.h"

/* 0 if no thread is on Smalltalk's stacks. It may block. */
uint32_t vm_thread_find(struct sampler *sampler, const struct task *task, const struct cog_vm *vm);
