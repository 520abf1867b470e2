/* An engine that samples nothing: the test says which VMs there are and what they do. */
#pragma once

#include "daemon/engine/engine.h"

struct engine *scripted_engine_new(void);

/* Adds the VM, or replaces the one with its id. One with an `ended_ns` then leaves the list. */
void scripted_engine_put(struct engine *engine, const struct vm_info *vm);

/* Gives each sink that wants the VM one sample, now, of a stack of `depth` frames. */
void scripted_engine_sample(struct engine *engine, const char *vm_id, uint32_t depth, uint16_t flags);

size_t scripted_engine_sink_count(struct engine *engine);

/* That user's sinks cannot leave until this is called with 0. */
void scripted_engine_stall(struct engine *engine, uint32_t viewer);
