#include "cog/graph/graph.h"

void cog_graph_init(struct cog_graph *graph)
{
    *graph = (struct cog_graph){0};
    ARRAY_PUSH(&graph->first_links, 0);
    cog_graph_add_kind(graph, (struct cog_kind){.class_node = COG_NO_NODE, .name = cog_graph_name(graph, "")});
}

void cog_graph_clear(struct cog_graph *graph)
{
    ARRAY_FREE(&graph->nodes);
    ARRAY_FREE(&graph->first_links);
    ARRAY_FREE(&graph->targets);
    ARRAY_FREE(&graph->labels);
    ARRAY_FREE(&graph->kinds);
    ARRAY_FREE(&graph->steps);
    ARRAY_FREE(&graph->permanent);
    ARRAY_FREE(&graph->doubted);
    map_free(&graph->large_bytes);
    map_free(&graph->kind_by_class);
    map_free(&graph->kind_by_root);
    text_table_free(&graph->names);
}

u32 cog_graph_name(struct cog_graph *graph, const char *text)
{
    if (graph->name_bytes > (size_t)COG_MAX_GRAPH_NAME_MIB << 20) {
        graph->limit = COG_PAST_NAMES;
        return 0;
    }
    size_t known = graph->names.texts.count;
    u32 name = text_table_index(&graph->names, text);
    graph->name_bytes += name == known ? allocation_bytes(strlen(text)) : 0;
    return name;
}

u32 cog_graph_add_kind(struct cog_graph *graph, struct cog_kind kind)
{
    if (graph->kinds.count == COG_MAX_GRAPH_KINDS) {
        graph->limit = COG_PAST_NAMES;
        return COG_NO_KIND;
    }
    ARRAY_PUSH(&graph->kinds, kind);
    return graph->kinds.count - 1;
}

static u32 kind_for(struct cog_graph *graph, struct map *kinds, u64 key, struct cog_kind new_kind)
{
    u32 kind = map_get(kinds, key);
    if (!kind)
        map_put(kinds, key, kind = cog_graph_add_kind(graph, new_kind));
    return kind;
}

u32 cog_graph_class_kind(struct cog_graph *graph, u32 class_index)
{
    u32 *recent = &graph->recent_kinds[class_index % COUNT_OF(graph->recent_kinds)];
    if (graph->kinds.items[*recent].class_index != class_index)
        *recent = kind_for(graph, &graph->kind_by_class, class_index,
                           (struct cog_kind){.class_index = class_index, .class_node = COG_NO_NODE});
    return *recent;
}

void cog_graph_add_link(struct cog_graph *graph, u32 target, u8 label)
{
    if (graph->targets.count == COG_MAX_GRAPH_LINKS) {
        graph->limit = COG_PAST_LINKS;
        return;
    }
    ARRAY_PUSH(&graph->targets, target);
    ARRAY_PUSH(&graph->labels, label);
}

u32 cog_graph_add_node(struct cog_graph *graph, u32 kind, u64 bytes)
{
    u32 node = graph->nodes.count, words = bytes / WORD < COG_LARGE_WORDS ? bytes / WORD : COG_LARGE_WORDS;
    if (words == COG_LARGE_WORDS)
        map_put(&graph->large_bytes, node, bytes);
    ARRAY_PUSH(&graph->nodes, (struct cog_node){kind, words});
    ARRAY_PUSH(&graph->first_links, graph->targets.count);
    if (node == COG_MAX_GRAPH_NODES)
        graph->limit = COG_PAST_NODES;
    return node;
}

u32 cog_graph_add_root(struct cog_graph *graph, const char *name, enum cog_rank rank)
{
    struct cog_kind kind = {.class_node = COG_NO_NODE, .name = cog_graph_name(graph, name), .rank = rank};
    return cog_graph_add_node(graph, kind_for(graph, &graph->kind_by_root, (u64)rank << 32 | kind.name, kind), 0);
}

void cog_graph_drop_links(struct cog_graph *graph)
{
    graph->targets.count = graph->labels.count = graph->first_links.items[graph->nodes.count];
}

static u32 find_only_nodes(struct cog_graph *graph)
{
    AUTO_FREE u32 *counts = xcalloc(graph->kinds.count, sizeof *counts);
    for (u32 node = 0; node < graph->nodes.count; node++) {
        counts[graph->nodes.items[node].kind]++;
        cog_graph_kind(graph, node)->only_node = node;
    }
    u32 found = 0;
    for (size_t i = 0; i < graph->kinds.count; i++) {
        struct cog_kind *kind = &graph->kinds.items[i];
        if (counts[i] == 1 && kind->class_node != COG_NO_NODE && kind->class_index != CLASS_INDEX_CONTEXT)
            found++;
        else
            kind->only_node = COG_NO_NODE;
    }
    return found;
}

void cog_graph_link_classes(struct cog_graph *graph)
{
    u32 missing = find_only_nodes(graph), end = graph->targets.count, *first_links = graph->first_links.items;
    for (u32 i = 0; i < missing; i++)
        cog_graph_add_link(graph, COG_NO_NODE, COG_TO_CLASS);
    /* From the last node back, the links move up by as many as are still to be put in. */
    for (u32 node = graph->nodes.count; missing && !graph->limit; node--) {
        const struct cog_kind *kind = cog_graph_kind(graph, node - 1);
        u32 start = first_links[node];
        first_links[node] += missing;
        if (kind->only_node == COG_NO_NODE)
            continue;
        memmove(&graph->targets.items[start + missing], &graph->targets.items[start], (end - start) * sizeof(u32));
        memmove(&graph->labels.items[start + missing], &graph->labels.items[start], end - start);
        end = start;
        graph->targets.items[start + --missing] = kind->class_node;
        graph->labels.items[start + missing] = COG_TO_CLASS;
    }
}

u32 *cog_graph_find_link(const struct cog_graph *graph, u32 node, u8 label)
{
    if (node == COG_NO_NODE)
        return NULL;
    COG_FOREACH_LINK (link, graph, node) {
        if (graph->labels.items[link] == label)
            return graph->targets.items[link] == COG_NO_NODE ? NULL : &graph->targets.items[link];
        /* These come last, and may be millions. */
        if (graph->labels.items[link] == COG_INDEXED)
            break;
    }
    return NULL;
}

u32 cog_graph_follow(const struct cog_graph *graph, u32 node, u8 label)
{
    const u32 *target = cog_graph_find_link(graph, node, label);
    return target ? *target & ~COG_CHANGED : COG_NO_NODE;
}
