#include "profile/tally.h"

#define NO_NAME UINT32_MAX

/* The name that a node's total counts for, or NO_NAME. */
typedef uint32_t name_chooser(const struct call_tree *tree, const struct call_node *node, uint32_t method);

/* In depth-first order each node covers a stretch of the total weight, within those of its callers. So a node lies
 * below one that has been counted exactly when it starts before that one ends. */
static uint64_t *sum_once(const struct call_tree *tree, name_chooser *choose, uint32_t method)
{
    uint64_t *sums = xcalloc(tree->names.count + 1, sizeof *sums);
    AUTO_FREE uint64_t *counted_to = xcalloc(tree->names.count + 1, sizeof *counted_to);
    uint64_t start = 0;
    for (uint32_t id = CALL_TREE_TOP; (id = call_tree_next(tree, id)) != CALL_TREE_TOP;) {
        const struct call_node *node = &tree->nodes.items[id];
        uint32_t name = choose(tree, node, method);
        if (name != NO_NAME && start >= counted_to[name]) {
            sums[name] += node->total;
            counted_to[name] = start + node->total;
        }
        start += node->self;
    }
    return sums;
}

static uint32_t name_of_parent(const struct call_tree *tree, const struct call_node *node)
{
    return node->parent == CALL_TREE_TOP ? tree->names.count : tree->nodes.items[node->parent].name;
}

static uint32_t choose_itself(const struct call_tree *tree __attribute__((unused)), const struct call_node *node,
                              uint32_t method __attribute__((unused)))
{
    return node->name;
}

static uint32_t choose_caller(const struct call_tree *tree, const struct call_node *node, uint32_t method)
{
    return node->name == method ? name_of_parent(tree, node) : NO_NAME;
}

static uint32_t choose_callee(const struct call_tree *tree, const struct call_node *node, uint32_t method)
{
    return name_of_parent(tree, node) == method ? node->name : NO_NAME;
}

uint64_t *tally_own(const struct call_tree *tree)
{
    uint64_t *sums = xcalloc(tree->names.count + 1, sizeof *sums);
    for (size_t i = 1; i < tree->nodes.count; i++)
        sums[tree->nodes.items[i].name] += tree->nodes.items[i].self;
    return sums;
}

uint64_t *tally_total(const struct call_tree *tree)
{
    return sum_once(tree, choose_itself, NO_NAME);
}

uint64_t *tally_callers(const struct call_tree *tree, uint32_t method)
{
    return sum_once(tree, choose_caller, method);
}

uint64_t *tally_callees(const struct call_tree *tree, uint32_t method)
{
    return sum_once(tree, choose_callee, method);
}

struct ranking {
    const struct call_tree *tree;
    const uint64_t *weights;
};

static int compare_names(const void *left, const void *right, void *context)
{
    const struct ranking *ranking = context;
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    if (ranking->weights[a] != ranking->weights[b])
        return ranking->weights[a] > ranking->weights[b] ? -1 : 1;
    return strcmp(ranking->tree->names.items[a]->name, ranking->tree->names.items[b]->name);
}

uint32_t *tally_rank(const struct call_tree *tree, const uint64_t *weights, size_t *count)
{
    uint32_t *names = xcalloc(tree->names.count + 1, sizeof *names);
    *count = 0;
    for (uint32_t name = 0; name < tree->names.count; name++) {
        if (weights[name])
            names[(*count)++] = name;
    }
    qsort_r(names, *count, sizeof *names, compare_names, &(struct ranking){tree, weights});
    return names;
}
