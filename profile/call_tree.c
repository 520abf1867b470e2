#include "profile/call_tree.h"

#include "util/map.h"

/* Each map's values are an index + 1. */
struct builder {
    struct call_tree *tree;
    const struct profile *profile;
    const struct group_keys *by;
    uint32_t *name_of_frame; /* index + 1, or 0 until it is needed */
    struct map names;        /* by hash */
    struct map children;     /* by parent node and name */
    struct map roots;        /* by track and CPU */
    struct map stacks;       /* by root node and stack */
    ARRAY(uint32_t) path;
};

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static struct profile_frame *copy_frame(struct call_tree *tree, const struct profile_frame *frame)
{
    size_t name_size = strlen(frame->name) + 1;
    struct profile_frame *copy = xcalloc(1, sizeof *copy + name_size);
    *copy = *frame;
    copy->name = memcpy(copy + 1, frame->name, name_size);
    ARRAY_PUSH(&tree->own_frames, copy);
    return copy;
}

static uint32_t name_index(struct builder *builder, const struct profile_frame *frame, bool is_temporary)
{
    struct call_tree *tree = builder->tree;
    uint64_t key = hash_text(0, frame->name);
    for (uint64_t found; (found = map_get(&builder->names, key)); key++) {
        const struct profile_frame *known = tree->names.items[found - 1];
        if (strcmp(known->name, frame->name) == 0 && (known->kind == FRAME_KERNEL) == (frame->kind == FRAME_KERNEL))
            return found - 1;
    }
    ARRAY_PUSH(&tree->names, is_temporary ? copy_frame(tree, frame) : frame);
    map_put(&builder->names, key, tree->names.count);
    return tree->names.count - 1;
}

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t name, const struct profile_frame *frame)
{
    struct call_tree *tree = builder->tree;
    uint64_t found = map_get(&builder->children, pair(parent, name));
    if (found) {
        struct call_node *node = &tree->nodes.items[found - 1];
        node->has_several_lines |= node->frame->line != frame->line;
        node->has_several_files |= node->frame->file != frame->file;
        return found - 1;
    }
    uint32_t depth = tree->nodes.items[parent].depth + 1;
    ARRAY_PUSH(&tree->nodes, (struct call_node){.frame = frame, .name = name, .parent = parent, .depth = depth});
    map_put(&builder->children, pair(parent, name), tree->nodes.count);
    return tree->nodes.count - 1;
}

static uint32_t child_named(struct builder *builder, uint32_t parent, const char *text, enum frame_kind kind)
{
    uint32_t name = name_index(builder, &(struct profile_frame){.name = text, .kind = kind}, true);
    return child_of(builder, parent, name, builder->tree->names.items[name]);
}

static uint32_t root_of(struct builder *builder, const struct profile_sample *sample)
{
    if (builder->by->count == 0)
        return CALL_TREE_TOP;
    uint64_t key = pair(sample->track, sample->cpu);
    uint64_t found = map_get(&builder->roots, key);
    if (found)
        return found - 1;

    uint32_t node = CALL_TREE_TOP;
    for (uint32_t i = 0; i < builder->by->count; i++) {
        AUTO_BUFFER struct buffer name = {0};
        group_append_name(&name, builder->by->keys[i], group_track_of(builder->profile, sample), sample->cpu);
        node = child_named(builder, node, name.data, FRAME_GROUP);
    }
    map_put(&builder->roots, key, node + 1);
    return node;
}

/* Climbs only as far as the nearest stack that has been seen under this root. */
static uint32_t node_of(struct builder *builder, uint32_t root, uint32_t stack)
{
    const struct profile *profile = builder->profile;
    if (stack == PROFILE_EMPTY_STACK)
        return child_named(builder, root, NO_FRAMES_NAME, FRAME_MISSING);

    uint64_t found = 0;
    for (; stack != PROFILE_EMPTY_STACK && !(found = map_get(&builder->stacks, pair(root, stack)));
         stack = profile->stacks.items[stack].parent)
        ARRAY_PUSH(&builder->path, stack);

    uint32_t node = found ? found - 1 : root;
    while (builder->path.count > 0) {
        stack = builder->path.items[--builder->path.count];
        uint32_t id = profile->stacks.items[stack].frame;
        const struct profile_frame *frame = &profile->frames.items[id];
        if (!builder->name_of_frame[id])
            builder->name_of_frame[id] = name_index(builder, frame, false) + 1;
        node = child_of(builder, node, builder->name_of_frame[id] - 1, frame);
        map_put(&builder->stacks, pair(root, stack), node + 1);
    }
    return node;
}

static void sum_totals(struct call_tree *tree)
{
    for (size_t i = tree->nodes.count; i-- > 0;) {
        struct call_node *node = &tree->nodes.items[i];
        node->total += node->self;
        if (i == CALL_TREE_TOP)
            break;
        tree->nodes.items[node->parent].total += node->total;
        if (node->frame->kind != FRAME_SMALLTALK) {
            tree->nodes.items[node->parent].interpreted += node->interpreted;
            node->interpreted = 0;
        }
    }
}

static int compare_names(const void *left, const void *right, void *context)
{
    const struct call_tree *tree = context;
    const struct profile_frame *a = tree->names.items[*(const uint32_t *)left];
    const struct profile_frame *b = tree->names.items[*(const uint32_t *)right];
    int order = strcmp(a->name, b->name);
    return order ? order : (int)a->kind - (int)b->kind;
}

/* Visits the nodes from the last name to the first, and puts each in front of its siblings. */
static void link_children(struct call_tree *tree)
{
    struct call_node *nodes = tree->nodes.items;
    AUTO_FREE uint32_t *order = xcalloc(tree->names.count + 1, sizeof *order);
    AUTO_FREE uint32_t *first_namesake = xcalloc(tree->names.count + 1, sizeof *first_namesake);
    for (uint32_t i = 0; i < tree->names.count; i++)
        order[i] = i;
    qsort_r(order, tree->names.count, sizeof *order, compare_names, tree);

    for (uint32_t i = 1; i < tree->nodes.count; i++) {
        nodes[i].next_sibling = first_namesake[nodes[i].name];
        first_namesake[nodes[i].name] = i;
    }
    for (size_t rank = tree->names.count; rank-- > 0;) {
        for (uint32_t i = first_namesake[order[rank]], next; i != CALL_TREE_TOP; i = next) {
            next = nodes[i].next_sibling;
            nodes[i].next_sibling = nodes[nodes[i].parent].first_child;
            nodes[nodes[i].parent].first_child = i;
        }
    }
}

void call_tree_build(struct call_tree *tree, const struct profile *profile, const struct group_keys *by)
{
    call_tree_build_placing(tree, profile, by, NULL);
}

void call_tree_build_placing(struct call_tree *tree, const struct profile *profile, const struct group_keys *by,
                             uint32_t *sample_nodes)
{
    *tree = (struct call_tree){0};
    ARRAY_PUSH(&tree->nodes, (struct call_node){0});
    struct builder builder = {.tree = tree, .profile = profile, .by = by};
    builder.name_of_frame = xcalloc(profile->frames.count + 1, sizeof *builder.name_of_frame);

    ARRAY_FOREACH (sample, &profile->samples) {
        if (sample->weight == 0)
            continue;
        uint32_t node = node_of(&builder, root_of(&builder, sample), sample->stack);
        if (sample_nodes)
            sample_nodes[sample - profile->samples.items] = node;
        tree->nodes.items[node].self += sample->weight;
        if (sample->flags & SAMPLE_INTERPRETED)
            tree->nodes.items[node].interpreted += sample->weight;
    }

    free(builder.name_of_frame);
    map_free(&builder.names);
    map_free(&builder.children);
    map_free(&builder.roots);
    map_free(&builder.stacks);
    ARRAY_FREE(&builder.path);
    sum_totals(tree);
    link_children(tree);
}

void call_tree_free(struct call_tree *tree)
{
    ARRAY_FOREACH (frame, &tree->own_frames)
        free(*frame);
    ARRAY_FREE(&tree->own_frames);
    ARRAY_FREE(&tree->names);
    ARRAY_FREE(&tree->nodes);
}

uint32_t call_tree_skip(const struct call_tree *tree, uint32_t node)
{
    while (node != CALL_TREE_TOP && !tree->nodes.items[node].next_sibling)
        node = tree->nodes.items[node].parent;
    return tree->nodes.items[node].next_sibling;
}

uint32_t call_tree_next(const struct call_tree *tree, uint32_t node)
{
    uint32_t child = tree->nodes.items[node].first_child;
    return child ? child : call_tree_skip(tree, node);
}
