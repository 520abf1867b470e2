/* Dominators and shortest paths of random graphs, against their definitions. */
#include "cog/graph/tree.h"
#include "tests/unit/unit.h"

enum {
    MAX_NODES = 40,
    ROOTS = 3,
    ALL = MAX_NODES + ROOTS,
    TOP = ALL,
    FAR = 1000,
};

static bool links[ALL][ALL];

static void make_graph(struct cog_graph *graph, struct cog_roots *roots, uint64_t *seed)
{
    u32 density = 1 + next_random(seed) % 4;
    memset(links, 0, sizeof links);
    cog_graph_init(graph);
    *roots = (struct cog_roots){0};
    for (u32 node = 0; node < ALL; node++) {
        for (u32 count = next_random(seed) % (density + 1) + (node >= MAX_NODES); count > 0; count--) {
            u32 target = next_random(seed) % MAX_NODES;
            links[node][target] = true;
            /* The label tells whose link it is. */
            cog_graph_add_link(graph, target, node);
        }
        if (node < MAX_NODES)
            cog_graph_add_node(graph, cog_graph_class_kind(graph, 100), 16);
        else
            ARRAY_PUSH(&roots->all, cog_graph_add_root(graph, "root", COG_NAMED_ROOT));
    }
    graph->first_root = MAX_NODES;
}

static void measure_without(u32 distances[ALL], u32 removed)
{
    for (u32 node = 0; node < ALL; node++)
        distances[node] = node >= MAX_NODES && node != removed ? 0 : FAR;
    for (u32 distance = 0, found = true; found; distance++) {
        found = false;
        for (u32 from = 0; from < ALL; from++) {
            for (u32 to = 0; distances[from] == distance && to < ALL; to++) {
                if (links[from][to] && to != removed && distances[to] == FAR) {
                    distances[to] = distance + 1;
                    found = true;
                }
            }
        }
    }
}

static bool is_below(const struct cog_tree *tree, u32 entry, u32 node)
{
    while (entry && tree->nodes[entry] != node)
        entry = tree->parents[entry];
    return entry;
}

static u32 count_reached(const u32 distances[ALL])
{
    u32 count = 0;
    for (u32 node = 0; node < ALL; node++)
        count += distances[node] != FAR;
    return count;
}

static void check_paths(const struct cog_tree *tree)
{
    u32 distances[ALL];
    measure_without(distances, TOP);
    assert_int_equal(tree->count - 1, count_reached(distances));
    for (u32 entry = 1; entry < tree->count; entry++) {
        u32 node = tree->nodes[entry], parent = tree->parents[entry];
        assert_int_equal(distances[node], parent ? distances[tree->nodes[parent]] + 1 : 0);
        assert_true(!parent || (links[tree->nodes[parent]][node] && tree->labels[entry] == tree->nodes[parent]));
    }
}

static void check_dominators(const struct cog_tree *tree)
{
    u32 distances[ALL];
    measure_without(distances, TOP);
    assert_int_equal(tree->count - 1, count_reached(distances));
    for (u32 removed = 0; removed < ALL; removed++) {
        measure_without(distances, removed);
        for (u32 entry = 1; entry < tree->count; entry++)
            assert_int_equal(is_below(tree, entry, removed), distances[tree->nodes[entry]] == FAR);
    }
    for (u32 entry = 1; entry < tree->count; entry++) {
        u32 node = tree->nodes[entry], parent = tree->parents[entry];
        if (node < MAX_NODES)
            assert_int_equal(tree->labels[entry],
                             parent && links[tree->nodes[parent]][node] ? tree->nodes[parent] : COG_SEVERAL);
    }
}

TEST(trees_of_random_graphs_are_as_defined)
{
    uint64_t seed = 15;
    for (int round = 0; round < 300; round++) {
        struct cog_graph graph;
        struct cog_roots roots;
        struct cog_tree tree;
        make_graph(&graph, &roots, &seed);
        cog_shortest_paths(&tree, &graph, &roots);
        check_paths(&tree);
        cog_tree_clear(&tree);
        cog_dominators(&tree, &graph, &roots);
        check_dominators(&tree);
        cog_tree_clear(&tree);
        ARRAY_FREE(&roots.all);
        cog_graph_clear(&graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(trees_of_random_graphs_are_as_defined)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
