#include "cog/graph/shapes.h"

enum {
    MAX_TURNS = 1 << 20,
    NO_STEP = 0, /* the empty name */
    /* A path that would have a step more often than this goes round a recursive structure. */
    MAX_REPEATS = 2,
    MAX_INDEXED_REPEATS = 6,
};

/* Shape 0 is the empty path. Each comes after its parent. */
struct shape {
    u32 parent, step;
    u16 depth;
    bool skips; /* any steps may lie between the parent's and its own */
    bool is_doubted;
    struct cog_amount own;
};

struct shapes {
    struct cog_graph *graph;
    ARRAY(struct shape) all;
    struct map turns; /* the shape that a step leads to from another */
    u32 several_holders, several_paths, more_steps;
};

static u32 child(struct shapes *shapes, u32 parent, u32 step, bool skips)
{
    u64 key = (u64)parent << 32 | step << 2 | skips << 1;
    if (!map_get(&shapes->turns, key)) {
        const struct shape *above = &shapes->all.items[parent];
        map_put(&shapes->turns, key, shapes->all.count);
        ARRAY_PUSH(&shapes->all, (struct shape){parent, step, above->depth + 1, skips, above->is_doubted, {0}});
    }
    return map_get(&shapes->turns, key);
}

static bool is_indexed(const struct shapes *shapes, u32 step)
{
    const char *name = shapes->graph->names.texts.items[step];
    return strlen(name) > 2 && strcmp(name + strlen(name) - 2, "[]") == 0;
}

/* Without folding, a list would have a shape for each of its links, and a tree one for each leaf. */
static u32 fold(struct shapes *shapes, u32 parent, u32 step)
{
    u32 first = 0, repeats = 0;
    for (u32 each = parent; each; each = shapes->all.items[each].parent) {
        if (shapes->all.items[each].step != step)
            continue;
        if (shapes->all.items[each].skips)
            return each;
        first = each;
        repeats++;
    }
    if (repeats >= (is_indexed(shapes, step) ? MAX_INDEXED_REPEATS : MAX_REPEATS))
        return child(shapes, first, step, true);
    return child(shapes, parent, shapes->all.items[parent].depth + 1 < COG_MAX_STEPS ? step : shapes->more_steps,
                 false);
}

static u32 turn(struct shapes *shapes, u32 shape, u32 step)
{
    if (step == NO_STEP || shapes->all.items[shape].step == shapes->more_steps)
        return shape;
    u64 key = (u64)shape << 32 | step << 2 | 1;
    u32 next = map_get(&shapes->turns, key);
    if (!next && shapes->turns.count >= MAX_TURNS)
        return child(shapes, shape, shapes->more_steps, false);
    if (!next)
        map_put(&shapes->turns, key, next = fold(shapes, shape, step));
    return next;
}

static u32 step_from(const struct cog_graph *graph, const struct cog_kind *holder, u8 label)
{
    if (label == COG_TO_FRAME || label == COG_TO_CONTEXT)
        return NO_STEP;
    if (label == COG_TO_CLASS)
        return holder->class_step;
    return label < holder->fixed_count ? graph->steps.items[holder->first_step + label] : holder->other_step;
}

/* The parent's entry has its shape in place of its own parent by now. */
static u32 shape_of(struct shapes *shapes, const struct cog_tree *tree, u32 entry)
{
    const struct cog_graph *graph = shapes->graph;
    const struct cog_kind *kind = cog_graph_kind(graph, tree->nodes[entry]);
    u32 parent = tree->parents[entry], shape = tree->parents[parent];
    if (tree->labels[entry] == COG_SEVERAL) {
        const struct cog_kind *holder = parent ? cog_graph_kind(graph, tree->nodes[parent]) : NULL;
        if (holder && holder->class_index == CLASS_INDEX_CONTEXT)
            shape = turn(shapes, shape, holder->other_step);
        return turn(shapes, turn(shapes, shape, parent ? shapes->several_paths : shapes->several_holders), kind->name);
    }
    if (parent)
        return turn(shapes, shape, step_from(graph, cog_graph_kind(graph, tree->nodes[parent]), tree->labels[entry]));
    shape = turn(shapes, 0, kind->name);
    shapes->all.items[shape].is_doubted |= kind->rank == COG_DOUBTED_ROOT;
    return shape;
}

static void find_shapes(struct shapes *shapes, struct cog_tree *tree, const bool *counts_kind)
{
    const struct cog_graph *graph = shapes->graph;
    AUTO_FREE bool *is_needed = xcalloc(tree->count, sizeof *is_needed);
    for (u32 entry = tree->count - 1; entry > 0; entry--) {
        is_needed[entry] |= counts_kind[graph->nodes.items[tree->nodes[entry]].kind];
        is_needed[tree->parents[entry]] |= is_needed[entry];
    }
    for (u32 entry = 1; entry < tree->count; entry++) {
        if (!is_needed[entry])
            continue;
        u32 node = tree->nodes[entry], shape = tree->parents[entry] = shape_of(shapes, tree, entry);
        if (counts_kind[graph->nodes.items[node].kind])
            cog_amount_add(&shapes->all.items[shape].own, cog_graph_amount(graph, node));
    }
}

/* What a shape needs to be listed, with all below it. */
static u64 least_listed_bytes(const u64 *totals, size_t count)
{
    if (count <= COG_MAX_LISTED_STEPS / 2)
        return 1;
    AUTO_FREE u64 *sorted = xmemdup(totals, count * sizeof *totals);
    qsort(sorted, count, sizeof *sorted, by_u64);
    return sorted[count - COG_MAX_LISTED_STEPS / 2] + 1;
}

static u32 list_step(struct cog_holders *holders, u32 parent, const char *name)
{
    ARRAY_PUSH(&holders->steps, (struct cog_step){parent, text_table_index(&holders->names, name), {0}});
    return holders->steps.count;
}

static void list_shapes(struct cog_holders *holders, const struct shapes *shapes)
{
    size_t count = shapes->all.count;
    char *const *names = shapes->graph->names.texts.items;
    AUTO_FREE u64 *totals = xcalloc(count, sizeof *totals);
    for (size_t i = count - 1; i > 0; i--) {
        totals[i] += shapes->all.items[i].own.bytes;
        totals[shapes->all.items[i].parent] += totals[i];
    }
    u64 least = least_listed_bytes(totals, count);
    /* By shape: the step that gets its amount, and the one that gets those of its children that are not listed. */
    AUTO_FREE u32 *listed = xcalloc(count, sizeof *listed);
    AUTO_FREE u32 *rests = xcalloc(count, sizeof *rests);
    for (size_t i = 1; i < count; i++) {
        const struct shape *shape = &shapes->all.items[i];
        if (totals[i] == 0)
            continue;
        if (totals[i] >= least && shape->step != shapes->more_steps) {
            AUTO_FREE char *name = xasprintf("%s%s", shape->skips ? "… " : "", names[shape->step]);
            listed[i] = list_step(holders, listed[shape->parent], name);
        } else {
            if (!rests[shape->parent])
                rests[shape->parent] = list_step(holders, listed[shape->parent], names[shapes->more_steps]);
            listed[i] = rests[i] = rests[shape->parent];
        }
        cog_amount_add(&holders->steps.items[listed[i] - 1].own, shape->own);
        cog_amount_add(&holders->facts.live, shape->own);
        if (shape->is_doubted)
            cog_amount_add(&holders->facts.doubted, shape->own);
    }
}

void cog_group_paths(struct cog_holders *holders, struct cog_graph *graph, struct cog_tree *tree,
                     const bool *counts_kind)
{
    struct shapes shapes = {.graph = graph,
                            .several_holders = cog_graph_name(graph, "[several holders]"),
                            .several_paths = cog_graph_name(graph, "[several paths]"),
                            .more_steps = cog_graph_name(graph, "[more steps]")};
    if (graph->limit)
        return;
    ARRAY_PUSH(&shapes.all, (struct shape){0});
    find_shapes(&shapes, tree, counts_kind);
    list_shapes(holders, &shapes);
    ARRAY_FREE(&shapes.all);
    map_free(&shapes.turns);
}
