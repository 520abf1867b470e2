/* Groups the paths of a tree by their steps. */
#pragma once

#include "cog/graph/holders.h"
#include "cog/graph/tree.h"

/* Fills in the answer's steps and what is alive, for the nodes that the question counts. It spends the tree. */
void cog_group_paths(struct cog_holders *holders, struct cog_graph *graph, struct cog_tree *tree,
                     const bool *counts_kind);
