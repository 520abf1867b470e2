/* Sums over a call tree by name. A sample counts once, however often a name is on its stack. */
#pragma once

#include "profile/call_tree.h"

/* Each result is an array to free(), by the index in the tree's `names`, with one more entry for the top. */
uint64_t *tally_own(const struct call_tree *tree);
uint64_t *tally_total(const struct call_tree *tree);

/* The samples in which a name directly calls `method`, or is directly called by it. */
uint64_t *tally_callers(const struct call_tree *tree, uint32_t method);
uint64_t *tally_callees(const struct call_tree *tree, uint32_t method);

/* The names that have a weight, the heaviest first, as an array to free(). */
uint32_t *tally_rank(const struct call_tree *tree, const uint64_t *weights, size_t *count);
