/* Gives a graph the program's own words: the names of classes, variables and methods, and the roots that have names.
 * It reads the VM for the last time, so check the reading afterwards. */
#pragma once

#include "cog/graph/reading.h"

/* `vm` is the moment's. */
void cog_name_steps(struct cog_graph_reading *reading, const struct cog_vm *vm);
/* After the steps. */
void cog_add_roots(struct cog_graph_reading *reading, const struct cog_vm *vm, u32 process_name_slot);
