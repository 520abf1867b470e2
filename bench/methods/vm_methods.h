/* The methods of a real VM, as the sampler copies them. The VM's script puts an Array of them where the Display
 * belongs, with `Smalltalk specialObjectsArray at: 15 put: methods`, and then prints `ready`. It is held there, and
 * what it has printed is on the standard error. A failure ends the program. */
#pragma once

#include "cog/walker.h"
#include "tests/replay/tools/tracee.h"

struct vm_methods {
    struct tracee tracee;
    struct cog_walker *walker;
    u64 first_slot, count;
};

void vm_methods_start(struct vm_methods *methods, char **command);
void vm_methods_end(struct vm_methods *methods);

/* It lasts until the next. */
struct cog_method_copy vm_methods_copy(struct vm_methods *methods, u64 index);
