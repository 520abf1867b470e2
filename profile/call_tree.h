/* A profile's samples summed into a tree in which frames are merged by name, under the roots of --by.
 *
 * Building it is linear in the samples and stacks, apart from sorting the distinct names. It borrows the profile's
 * texts. */
#pragma once

#include "profile/group.h"
#include "profile/profile.h"
#include "util/frame_names.h"

/* Node 0 stands above all roots, so 0 also means "none" in `first_child` and `next_sibling`. */
#define CALL_TREE_TOP 0u

/* Stands for a sample without frames, which viewers reject or drop. */
#define NO_FRAMES_NAME NAME_OF_INCOMPLETE("no frames")

struct call_node {
    const struct profile_frame *frame; /* the first of those merged here; NULL at the top */
    uint64_t self, total;
    uint64_t interpreted; /* the part of `total` in which this was the innermost Smalltalk frame, and not jitted */
    uint32_t name;        /* index in `names` */
    uint32_t parent;      /* always lower than the node's own index */
    uint32_t first_child, next_sibling;        /* in the order of their names */
    uint32_t depth;                            /* 0 at the top */
    bool has_several_lines, has_several_files; /* so those of `frame` do not hold for all of it */
};

struct call_tree {
    ARRAY(struct call_node) nodes;
    /* One frame for each distinct name. A kernel function and its namesake in user space are distinct. */
    ARRAY(const struct profile_frame *) names;
    ARRAY(struct profile_frame *) own_frames;
};

void call_tree_build(struct call_tree *tree, const struct profile *profile, const struct group_keys *by);
/* The same, and fills in the node of each sample that has a weight. */
void call_tree_build_placing(struct call_tree *tree, const struct profile *profile, const struct group_keys *by,
                             uint32_t *sample_nodes);
void call_tree_free(struct call_tree *tree);

/* The node after `node` in depth-first order, parents first, or CALL_TREE_TOP after the last. */
uint32_t call_tree_next(const struct call_tree *tree, uint32_t node);
/* The same, but passing over all that `node` calls. */
uint32_t call_tree_skip(const struct call_tree *tree, uint32_t node);
