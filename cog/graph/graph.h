/* A heap as a graph: a node for each object and each stack frame, and a link for each reference that keeps one alive.
 * It holds no contents. Roots are nodes too, and come last. A link into a root only says when that root counts, as a
 * class variable does while its binding is alive. */
#pragma once

#include "cog/heap/census.h"
#include "util/text_table.h"

enum {
    COG_MAX_GRAPH_GIB = 6,
    COG_MAX_GRAPH_NODES = 48 * 1000 * 1000,
    COG_MAX_GRAPH_LINKS = 160 * 1000 * 1000,
    COG_MAX_GRAPH_KINDS = 1000 * 1000,
    COG_MAX_GRAPH_NAME_MIB = 64,
    COG_MAX_MOMENT_MIB = 512,
};

enum cog_graph_limit {
    COG_WITHIN_LIMITS,
    COG_PAST_BYTES,
    COG_PAST_NODES,
    COG_PAST_LINKS,
    COG_PAST_NAMES,
    COG_PAST_YOUNG_BYTES,
};

/* A link's label is the number of its slot, or one of these. A frame's links are labelled as its context's would be. */
enum cog_label {
    COG_INDEXED = 250, /* any later slot, and each of an Array's */
    COG_KEY,           /* an ephemeron's first link. It holds nothing, and the others hold only while the key lives. */
    COG_TO_FRAME,      /* from a married context */
    COG_TO_CONTEXT,    /* and back */
    COG_TO_CLASS,      /* from its only instance */
    COG_SEVERAL,       /* not of a link: it stands for several paths */
};

#define COG_NO_NODE 0x7FFFFFFFU
#define COG_CHANGED 0x80000000U /* beside a link's target: a second reading did not have the link */

/* Paths prefer the roots that come first here. */
enum cog_rank {
    COG_NAMED_ROOT,
    COG_STACK_ROOT,
    COG_VM_ROOT,
    COG_DOUBTED_ROOT,
    COG_RANK_COUNT,
};

/* What nodes of one class, activations of one method or roots of one name share. Names count into the graph's. */
struct cog_kind {
    u32 class_index; /* 0 for a root */
    u32 class_node;
    u32 name;                    /* of the class or the root */
    u32 first_step, fixed_count; /* the steps for the named slots, in `steps` */
    u32 other_step, class_step;
    u32 only_node; /* if it has just one; otherwise COG_NO_NODE, and no link leads from an instance to the class */
    enum cog_rank rank;
};

enum {
    COG_NO_KIND, /* of a node that a later reading of the same object has replaced */
    COG_LARGE_WORDS = 1023,
};

struct cog_node {
    u32 kind : 22, words : 10;
};

struct cog_graph {
    ARRAY(struct cog_node) nodes;
    struct map large_bytes; /* by node */
    ARRAY(u32) first_links; /* by node, and one more */
    ARRAY(u32) targets;     /* by link; COG_NO_NODE for one that was cut */
    ARRAY(u8) labels;

    ARRAY(struct cog_kind) kinds;
    struct map kind_by_class, kind_by_root;
    u32 recent_kinds[256]; /* by the low bits of a class index */
    ARRAY(u32) steps;
    struct text_table names;
    size_t name_bytes;

    u32 first_root, first_conditional_root; /* those in between always count; the first has the special objects */
    u32 beyond_eden;                        /* stands for the objects that were made too late to be read */
    ARRAY(u32) permanent;                   /* the nodes in perm space */
    ARRAY(u32) doubted;                     /* those that only one reading found a link to */
    enum cog_graph_limit limit;             /* past one, the graph is not whole */
};

void cog_graph_init(struct cog_graph *graph);
void cog_graph_clear(struct cog_graph *graph);

u32 cog_graph_name(struct cog_graph *graph, const char *text);
u32 cog_graph_add_kind(struct cog_graph *graph, struct cog_kind kind);
u32 cog_graph_class_kind(struct cog_graph *graph, u32 class_index);

/* A node gets the links that were added since the last one. */
void cog_graph_add_link(struct cog_graph *graph, u32 target, u8 label);
u32 cog_graph_add_node(struct cog_graph *graph, u32 kind, u64 bytes);
u32 cog_graph_add_root(struct cog_graph *graph, const char *name, enum cog_rank rank);
/* Takes back the links that no node has got yet. */
void cog_graph_drop_links(struct cog_graph *graph);

/* Every object holds its class, but a link for each would take too much memory. This adds one where a class has a
 * single instance, as every metaclass has. Call it once the kinds have their class nodes. */
void cog_graph_link_classes(struct cog_graph *graph);

/* The target of the node's link with that label, to be changed or read, or NULL. */
u32 *cog_graph_find_link(const struct cog_graph *graph, u32 node, u8 label);
/* Its node, or COG_NO_NODE, which it also gives for that. */
u32 cog_graph_follow(const struct cog_graph *graph, u32 node, u8 label);

#define COG_FOREACH_LINK(link, graph, node)                                                                            \
    for (u32 link = (graph)->first_links.items[node]; link < (graph)->first_links.items[(node) + 1]; link++)

static inline struct cog_kind *cog_graph_kind(const struct cog_graph *graph, u32 node)
{
    return &graph->kinds.items[graph->nodes.items[node].kind];
}

static inline u64 cog_graph_bytes(const struct cog_graph *graph, u32 node)
{
    u32 words = graph->nodes.items[node].words;
    return words == COG_LARGE_WORDS ? map_get(&graph->large_bytes, node) : words * WORD;
}

/* A frame is no object. */
static inline struct cog_amount cog_graph_amount(const struct cog_graph *graph, u32 node)
{
    u64 bytes = cog_graph_bytes(graph, node);
    return (struct cog_amount){bytes != 0, bytes};
}
