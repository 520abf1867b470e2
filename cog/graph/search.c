/* Breadth-first search of a graph, by the rule for ephemerons. */
#include "cog/graph/tree.h"

enum {
    LATE_ROOTS = 3, /* that cog_find_live() adds */
    FIRST_DOUBTED = 8192,
};

struct waiter {
    u32 entry, next; /* the next is an index + 1 */
};

struct search {
    const struct cog_graph *graph;
    struct cog_tree tree;
    u32 next_entry;
    u8 *seen; /* a bit for each node */
    bool enters_roots, takes_changed;
    ARRAY(u32) changed_links; /* that were not taken */

    /* The entries of ephemerons whose key has not been seen, and of those whose key just has. */
    struct map first_waiter_by_key;
    ARRAY(struct waiter) waiters;
    ARRAY(u32) woken;
};

static bool has_bit(const u8 *bits, u32 node)
{
    return bits[node / 8] & 1 << node % 8;
}

static void begin(struct search *search, const struct cog_graph *graph)
{
    size_t room = graph->nodes.count + LATE_ROOTS + 1;
    *search = (struct search){.graph = graph, .next_entry = 1, .seen = xcalloc(room / 8 + 1, 1)};
    search->tree = (struct cog_tree){1, xcalloc(room, sizeof(u32)), xcalloc(room, sizeof(u32)), xcalloc(room, 1)};
}

static void end(struct search *search)
{
    free(search->seen);
    ARRAY_FREE(&search->changed_links);
    map_free(&search->first_waiter_by_key);
    ARRAY_FREE(&search->waiters);
    ARRAY_FREE(&search->woken);
}

void cog_tree_clear(struct cog_tree *tree)
{
    free(tree->nodes);
    free(tree->parents);
    free(tree->labels);
    *tree = (struct cog_tree){0};
}

/* Returns whether the node is new. */
static bool reach(struct search *search, u32 node, u32 parent, u8 label)
{
    if (node == COG_NO_NODE || has_bit(search->seen, node))
        return false;
    struct cog_tree *tree = &search->tree;
    search->seen[node / 8] |= 1 << node % 8;
    tree->nodes[tree->count] = node;
    tree->parents[tree->count] = parent;
    tree->labels[tree->count++] = label;
    u32 waiter = search->first_waiter_by_key.count ? map_put(&search->first_waiter_by_key, node, 0) : 0;
    for (; waiter; waiter = search->waiters.items[waiter - 1].next)
        ARRAY_PUSH(&search->woken, search->waiters.items[waiter - 1].entry);
    return true;
}

static void expand(struct search *search, u32 entry)
{
    const struct cog_graph *graph = search->graph;
    COG_FOREACH_LINK (link, graph, search->tree.nodes[entry]) {
        u32 target = graph->targets.items[link] & ~COG_CHANGED;
        u8 label = graph->labels.items[link];
        if (target == COG_NO_NODE)
            continue;
        if (label == COG_KEY && !has_bit(search->seen, target)) {
            u32 next = map_put(&search->first_waiter_by_key, target, search->waiters.count + 1);
            ARRAY_PUSH(&search->waiters, (struct waiter){entry, next});
            return;
        }
        if (graph->targets.items[link] & COG_CHANGED && !search->takes_changed)
            ARRAY_PUSH(&search->changed_links, link);
        else if (target < graph->first_root || search->enters_roots)
            reach(search, target, entry, label);
    }
}

static void spread(struct search *search)
{
    while (search->woken.count || search->next_entry < search->tree.count)
        expand(search, search->woken.count ? search->woken.items[--search->woken.count] : search->next_entry++);
}

void cog_shortest_paths(struct cog_tree *tree, const struct cog_graph *graph, const struct cog_roots *roots)
{
    struct search search;
    begin(&search, graph);
    for (size_t i = 0; i < roots->all.count; i++) {
        u32 root = roots->all.items[i];
        if (i > 0 && cog_graph_kind(graph, root)->rank != cog_graph_kind(graph, roots->all.items[i - 1])->rank)
            spread(&search);
        reach(&search, root, 0, 0);
    }
    spread(&search);
    *tree = search.tree;
    end(&search);
}

/* A path with one link that changed during the moment did exist, since its other links were there throughout. One with
 * two may never have. So this takes only the changed links that the search has met so far, to targets that it has not.
 */
static void keep_needed_changed_links(struct search *search, struct cog_graph *graph)
{
    ARRAY_FOREACH (link, &search->changed_links) {
        u32 *target = &graph->targets.items[*link];
        *target = has_bit(search->seen, *target & ~COG_CHANGED) ? COG_NO_NODE : *target & ~COG_CHANGED;
    }
    ARRAY_FOREACH (link, &search->changed_links)
        reach(search, graph->targets.items[*link], 0, 0);
    search->changed_links.count = 0;
    spread(search);
}

/* Gives the next root a link to the node, unless something else has led there. */
static void hold_if_unseen(struct search *search, struct cog_graph *graph, u32 node)
{
    bool is_object = node != COG_NO_NODE && cog_graph_kind(graph, node)->class_index > CLASS_INDEX_LAST_HIDDEN;
    if (is_object && reach(search, node, 0, 0)) {
        cog_graph_add_link(graph, node, COG_INDEXED);
        spread(search);
    }
}

static void add_late_root(struct search *search, struct cog_graph *graph, const char *name, enum cog_rank rank)
{
    reach(search, cog_graph_add_root(graph, name, rank), 0, 0);
    spread(search);
}

static void add_what_the_vm_holds(struct search *search, struct cog_graph *graph)
{
    ARRAY_FOREACH (node, &graph->permanent)
        hold_if_unseen(search, graph, *node);
    add_late_root(search, graph, "[perm space]", COG_VM_ROOT);
    /* This root stands for the links from instances to their classes, so it has a class also where others do. */
    AUTO_FREE bool *is_held = xcalloc(graph->kinds.count, sizeof *is_held);
    for (u32 entry = 1; entry < search->tree.count; entry++) {
        u32 number = graph->nodes.items[search->tree.nodes[entry]].kind;
        const struct cog_kind *kind = &graph->kinds.items[number];
        if (is_held[number] || kind->class_node == COG_NO_NODE ||
            (kind->only_node != COG_NO_NODE && has_bit(search->seen, kind->class_node)))
            continue;
        is_held[number] = true;
        cog_graph_add_link(graph, kind->class_node, COG_INDEXED);
        reach(search, kind->class_node, 0, 0);
        spread(search);
    }
    add_late_root(search, graph, "[classes with instances]", COG_VM_ROOT);
}

/* These may be garbage by now, so their links must not make other nodes look shared. */
static void add_doubted(struct search *search, struct cog_graph *graph, struct cog_roots *roots)
{
    u32 first_entry = search->tree.count;
    AUTO_FREE u8 *is_sure = xmemdup(search->seen, (graph->nodes.count + 1) / 8 + 1);
    ARRAY_FOREACH (link, &search->changed_links) {
        ARRAY_PUSH(&graph->doubted, graph->targets.items[*link] & ~COG_CHANGED);
        graph->targets.items[*link] = COG_NO_NODE;
    }
    search->takes_changed = true;
    ARRAY_FOREACH (node, &graph->doubted)
        hold_if_unseen(search, graph, *node);
    for (u32 entry = first_entry; entry < search->tree.count; entry++) {
        if (entry - first_entry < FIRST_DOUBTED)
            ARRAY_PUSH(&roots->first_doubted, search->tree.nodes[entry]);
        COG_FOREACH_LINK (link, graph, search->tree.nodes[entry]) {
            u32 target = graph->targets.items[link] & ~COG_CHANGED;
            graph->targets.items[link] = target == COG_NO_NODE || has_bit(is_sure, target) ? COG_NO_NODE : target;
        }
    }
    add_late_root(search, graph, "[changed while read]", COG_DOUBTED_ROOT);
}

static void cut_dead_ephemerons(const struct search *search, struct cog_graph *graph)
{
    MAP_FOREACH (key, &search->first_waiter_by_key) {
        for (u32 waiter = key->value; waiter; waiter = search->waiters.items[waiter - 1].next) {
            COG_FOREACH_LINK (link, graph, search->tree.nodes[search->waiters.items[waiter - 1].entry])
                graph->targets.items[link] = COG_NO_NODE;
        }
    }
}

/* A stack's root has a link to each activation, which replaces the link from its callee. The outermost keeps its
 * sender, since it is where this stack may run into another. */
static void cut_senders(const struct cog_graph *graph, u32 stack)
{
    for (u32 link = graph->first_links.items[stack]; link + 1 < graph->first_links.items[stack + 1]; link++) {
        u32 *sender = cog_graph_find_link(graph, graph->targets.items[link], CONTEXT_SENDER);
        if (sender)
            *sender = COG_NO_NODE;
    }
}

void cog_find_live(struct cog_graph *graph, struct cog_roots *roots)
{
    struct search search;
    begin(&search, graph);
    search.enters_roots = true;
    for (u32 root = graph->first_root; root < graph->first_conditional_root; root++)
        reach(&search, root, 0, 0);
    spread(&search);
    keep_needed_changed_links(&search, graph);
    roots->lead_beyond_eden = has_bit(search.seen, graph->beyond_eden);
    add_what_the_vm_holds(&search, graph);
    add_doubted(&search, graph, roots);
    cut_dead_ephemerons(&search, graph);

    for (enum cog_rank rank = 0; rank < COG_RANK_COUNT; rank++) {
        for (u32 root = graph->first_root; root < graph->nodes.count; root++) {
            if (!has_bit(search.seen, root) || cog_graph_kind(graph, root)->rank != rank)
                continue;
            ARRAY_PUSH(&roots->all, root);
            if (rank == COG_STACK_ROOT)
                cut_senders(graph, root);
        }
    }
    cog_tree_clear(&search.tree);
    end(&search);
}
