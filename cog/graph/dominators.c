/* Dominators by the Semi-NCA method: Lengauer and Tarjan's semidominators, and then each node's immediate dominator as
 * its nearest ancestor that is no later than its semidominator. Entries are numbered in depth-first order. Each array
 * lives only for the steps that need it, since these are most of the memory. */
#include "cog/graph/tree.h"

#define MARK 0x80000000U

struct numbering {
    struct cog_tree *tree;
    u32 *entries; /* by node; 0 for one that is not alive */
    u32 *semis;   /* by entry */
    /* By entry, the later entries that have a link to it. Of the earlier ones only the first matters. */
    u32 *first_sources, *sources;
};

struct visit {
    u32 node, next_link;
};

static u32 held_node(const struct cog_graph *graph, u32 link)
{
    u32 target = graph->targets.items[link];
    return target < graph->first_root && graph->labels.items[link] != COG_KEY ? target : COG_NO_NODE;
}

static struct visit enter(struct numbering *numbering, const struct cog_graph *graph, u32 node, u32 parent, u8 label)
{
    struct cog_tree *tree = numbering->tree;
    tree->parents[tree->count] = parent;
    tree->labels[tree->count] = label;
    numbering->entries[node] = tree->count++;
    return (struct visit){node, graph->first_links.items[node]};
}

static void number_nodes(struct numbering *numbering, const struct cog_graph *graph, const struct cog_roots *roots)
{
    ARRAY(struct visit) path = {0};
    ARRAY_FOREACH (root, &roots->all) {
        ARRAY_PUSH(&path, enter(numbering, graph, *root, 0, 0));
        while (path.count) {
            struct visit *last = &path.items[path.count - 1];
            u32 link = last->next_link++;
            if (link == graph->first_links.items[last->node + 1]) {
                path.count--;
                continue;
            }
            u32 node = held_node(graph, link);
            if (node != COG_NO_NODE && !numbering->entries[node])
                ARRAY_PUSH(&path,
                           enter(numbering, graph, node, numbering->entries[last->node], graph->labels.items[link]));
        }
    }
    ARRAY_FREE(&path);
}

/* Leaves the graph with only the targets of links to earlier entries, as entries. The last of each node is marked, and
 * so is the entry of each node that has any, which takes less room than where each node's begin. */
static void take_forward_links(struct numbering *numbering, struct cog_graph *graph)
{
    u32 kept = 0;
    for (u32 node = 0; node < graph->nodes.count; node++) {
        u32 source = numbering->entries[node], kept_before = kept;
        COG_FOREACH_LINK (link, graph, node) {
            u32 held = source ? held_node(graph, link) : COG_NO_NODE;
            u32 target = held == COG_NO_NODE ? source : numbering->entries[held] & ~MARK;
            if (target < source) {
                graph->targets.items[kept++] = target;
            } else if (target > source && source < numbering->semis[target]) {
                numbering->semis[target] = source;
                numbering->tree->labels[target] = graph->labels.items[link];
            }
        }
        if (kept > kept_before) {
            graph->targets.items[kept - 1] |= MARK;
            numbering->entries[node] |= MARK;
        }
    }
    graph->targets.count = graph->targets.capacity = kept;
    graph->targets.items = xreallocarray(graph->targets.items, kept, sizeof(u32));
    ARRAY_FREE(&graph->labels);
    ARRAY_FREE(&graph->first_links);
}

static void reverse_links(struct numbering *numbering, struct cog_graph *graph)
{
    u32 count = numbering->tree->count, *ends = xcalloc(count + 1, sizeof(u32));
    ARRAY_FOREACH (target, &graph->targets)
        ends[*target & ~MARK]++;
    for (u32 entry = 1; entry <= count; entry++)
        ends[entry] += ends[entry - 1];
    numbering->sources = xcalloc(graph->targets.count, sizeof(u32));
    const u32 *target = graph->targets.items;
    for (u32 node = 0; node < graph->nodes.count; node++) {
        bool has_more = numbering->entries[node] & MARK;
        for (numbering->entries[node] &= ~MARK; has_more; has_more = !(*target++ & MARK))
            numbering->sources[--ends[*target & ~MARK]] = numbering->entries[node];
    }
    numbering->first_sources = ends;
    ARRAY_FREE(&graph->targets);
}

/* The entries after `entry` form a forest. `least` is the least semidominator on the way to `ancestors`. */
struct forest {
    u32 *ancestors, *least;
};

/* Shortens the way from `source` to the top of its tree. The way up is kept in the links that it reverses. */
static u32 least_above(struct forest forest, u32 source, u32 entry)
{
    u32 below = 0, above = source;
    while (forest.ancestors[above] > entry) {
        u32 next = forest.ancestors[above];
        forest.ancestors[above] = below;
        below = above;
        above = next;
    }
    while (below) {
        u32 next = forest.ancestors[below];
        forest.ancestors[below] = forest.ancestors[above];
        if (forest.least[above] < forest.least[below])
            forest.least[below] = forest.least[above];
        above = below;
        below = next;
    }
    return forest.least[source];
}

static void find_semis(struct numbering *numbering, struct forest forest)
{
    struct cog_tree *tree = numbering->tree;
    for (u32 entry = tree->count - 1; entry > 0; entry--) {
        for (u32 i = numbering->first_sources[entry]; i < numbering->first_sources[entry + 1]; i++) {
            u32 semi = least_above(forest, numbering->sources[i], entry);
            if (semi < numbering->semis[entry]) {
                numbering->semis[entry] = semi;
                tree->labels[entry] = COG_SEVERAL;
            }
        }
        forest.ancestors[entry] = tree->parents[entry];
        forest.least[entry] = numbering->semis[entry];
    }
}

/* The jumps skip ancestors in steps that double, or a long list whose elements are also in a Set would take quadratic
 * time. A label stays only if the dominator itself has that link. */
static void find_parents(struct cog_tree *tree, const u32 *semis, u32 *jumps, u32 *depths)
{
    jumps[0] = depths[0] = 0;
    for (u32 entry = 1; entry < tree->count; entry++) {
        u32 parent = tree->parents[entry];
        while (parent > semis[entry])
            parent = jumps[parent] > semis[entry] ? jumps[parent] : tree->parents[parent];
        u32 jump = jumps[parent];
        jumps[entry] = depths[parent] - depths[jump] == depths[jump] - depths[jumps[jump]] ? jumps[jump] : parent;
        depths[entry] = depths[parent] + 1;
        tree->parents[entry] = parent;
        if (parent != semis[entry])
            tree->labels[entry] = COG_SEVERAL;
    }
}

void cog_dominators(struct cog_tree *tree, struct cog_graph *graph, const struct cog_roots *roots)
{
    size_t room = graph->nodes.count + 1;
    *tree = (struct cog_tree){.count = 1, .parents = xcalloc(room, sizeof(u32)), .labels = xcalloc(room, 1)};
    struct numbering numbering = {.tree = tree, .entries = xcalloc(room, sizeof(u32))};
    number_nodes(&numbering, graph, roots);
    numbering.semis = xmemdup(tree->parents, tree->count * sizeof(u32));
    take_forward_links(&numbering, graph);
    reverse_links(&numbering, graph);

    struct forest forest = {xcalloc(tree->count, sizeof(u32)), xcalloc(tree->count, sizeof(u32))};
    find_semis(&numbering, forest);
    free(numbering.first_sources);
    free(numbering.sources);
    find_parents(tree, numbering.semis, forest.ancestors, forest.least);
    free(forest.ancestors);
    free(forest.least);

    tree->nodes = numbering.semis;
    for (u32 node = 0; node < graph->nodes.count; node++)
        tree->nodes[numbering.entries[node]] = node;
    free(numbering.entries);
}
