/* The whole stack of one thread that is off the CPU: blocked, stopped, or waiting for its turn. */
#pragma once

#include "daemon/inspect/inspection.h"

/* Returns 0 after one call of `callback`, on the engine's loop; -EAGAIN if the thread is on a CPU, or ran during each
 * of a few attempts; -ESRCH if it or its VM is gone. */
int off_cpu_sample(struct inspection *inspection, uint32_t tid, enum frame_detail details, sample_callback *callback,
                   void *context);

/* The inspector `find_waits` (daemon/engine/for_inspectors.h). */
void off_cpu_find_waits(struct engine *engine, uint32_t payer, const char *vm_id);
