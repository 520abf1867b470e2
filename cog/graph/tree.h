/* Trees over the live nodes of a graph. */
#pragma once

#include "cog/graph/graph.h"

/* Each entry comes after its parent. Entry 0 is above the roots, and has no node. */
struct cog_tree {
    u32 count;
    u32 *nodes, *parents;
    u8 *labels; /* of the link from the parent, or COG_SEVERAL */
};

/* The roots that count, in the order in which paths prefer them. */
struct cog_roots {
    ARRAY(u32) all;
    ARRAY(u32) first_doubted; /* some of the nodes under the last root, in the order in which they were reached */
    bool lead_beyond_eden;    /* so what those objects hold is not known */
};

void cog_tree_clear(struct cog_tree *tree);

/* Finds what is alive, and leaves the graph with only the links that keep it so. A link that changed in the moment
 * stays only where no other leads to its target. What nothing but other changed links lead to gets a root of its own.
 */
void cog_find_live(struct cog_graph *graph, struct cog_roots *roots);

/* The shortest path to each node, from a root of the first rank that has one. */
void cog_shortest_paths(struct cog_tree *tree, const struct cog_graph *graph, const struct cog_roots *roots);

/* Each node's parent is its immediate dominator. To save memory, this takes the graph's links away. */
void cog_dominators(struct cog_tree *tree, struct cog_graph *graph, const struct cog_roots *roots);
