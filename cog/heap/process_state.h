/* What a Process object says of its state. */
#pragma once

#include "cog/heap/processes.h"

enum cog_process_state cog_process_state(const struct cog_vm *vm, struct spur_object process);

/* For a suspended Process with that stack. The VM has no such state, so this follows the images' own tests. */
bool cog_process_is_terminated(const struct cog_vm *vm, struct spur_object process, const struct cog_frames *stack);
