/* The whole stack of one thread that is off the CPU: blocked, stopped, or waiting for its turn. */
#pragma once

#include "bpf/records.h"
#include "daemon/engine/inspection.h"

struct vm;

/* Runs with the engine's lock held. The sample has no weight; its time is when the registers were read. */
typedef void off_cpu_callback(void *context, struct vm *vm, struct sample *sample, const struct thread_state *state);

/* Call it without the engine's lock. Returns 0 after one call of `deliver`; -EAGAIN if the thread is on a CPU, or ran
 * during each of a few attempts; -ESRCH if it or its VM is gone. */
int off_cpu_sample(struct inspection *inspection, uint32_t tid, off_cpu_callback *deliver, void *context);
