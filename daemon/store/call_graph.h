/* For each frame of a segment, the frames that it was seen to call, the commonest first.
 *
 * A stack is stored as the rank of each frame among its caller's callees, which is mostly 0. That stays small where
 * recursion makes nearly every stack new, and memory grows with the program rather than with its stacks. The encoder
 * and the decoder each build the same graph as they go, so how ranks change is part of the format. */
#pragma once

#include "util/array.h"

#include <stdint.h>

/* Real frames count from 1. This pseudo-frame calls every root, and every innermost frame calls it. */
#define STACK_END 0u

struct callee {
    uint32_t frame, count;
};

struct callees {
    struct callee *items;
    uint32_t count, capacity;
};

struct call_graph {
    ARRAY(struct callees) callers;
    size_t call_count;
};

/* The first frame to add is STACK_END. */
static inline void call_graph_add_frame(struct call_graph *graph)
{
    ARRAY_PUSH(&graph->callers, (struct callees){0});
}

static inline void call_graph_add_call(struct call_graph *graph, uint32_t caller, uint32_t frame)
{
    struct callees *callees = &graph->callers.items[caller];
    if (callees->count == callees->capacity) {
        callees->capacity = 2 * callees->capacity + 3;
        callees->items = xreallocarray(callees->items, callees->capacity, sizeof *callees->items);
    }
    callees->items[callees->count++] = (struct callee){.frame = frame};
    graph->call_count++;
}

/* Counts a call that is already in the graph, which may improve its rank. Returns the frame that had `rank`. */
static inline uint32_t callees_use(struct callees *callees, uint32_t rank)
{
    struct callee *items = callees->items;
    struct callee used = {items[rank].frame, items[rank].count + 1};
    uint32_t new_rank = rank;
    if (rank > 0 && used.count > items[rank - 1].count)
        new_rank = used.count > items[rank / 2].count ? rank / 2 : rank - 1;
    items[rank] = items[new_rank];
    items[new_rank] = used;
    return used.frame;
}

static inline void call_graph_free(struct call_graph *graph)
{
    ARRAY_FOREACH (callees, &graph->callers)
        free(callees->items);
    ARRAY_FREE(&graph->callers);
}
