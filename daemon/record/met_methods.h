/* The versions of methods that a gatherer has met, and their texts. A zeroed one is empty. It has no lock of its own.
 */
#pragma once

#include "daemon/symbolize/sources.h"
#include "util/map.h"

struct met_methods {
    struct map by_key;
    size_t bytes;
};

/* Wants the method's text, and returns what its frames should have as `method`. That is the code's id, unless another
 * VM's method has that already: equal code can have different texts. */
u64 met_methods_add(struct met_methods *methods, struct vm_sources *sources, const struct cog_code *code);

/* NULL if its text could not be wanted. */
struct method_source *met_methods_find(const struct met_methods *methods, u64 key);

/* Waits for the texts until that monotonic time, and gives the profile's frames their lines and their blocks' numbers.
 */
void met_methods_place(struct met_methods *methods, struct profile *profile, u64 deadline_ns);

void met_methods_clear(struct met_methods *methods);
