#include "profile/shared_callers.h"

#include "profile/call_tree.h"
#include "profile/summary.h"

#define LEAST_SHARED_PERCENT 80
#define SHORTEST_CHAIN 8

/* The frames of the chain but its last, the root first. */
struct chain {
    ARRAY(struct profile_frame) callers;
    uint32_t skipped;
};

struct stack_fate {
    uint32_t id;
    uint32_t depth;
    bool is_in_chain, has_skipped;
};

/* A group says whose samples these are, and what is missing from a stack stays marked. */
static bool may_skip(const struct profile_frame *frame)
{
    return frame->kind != FRAME_GROUP && frame->kind != FRAME_MISSING;
}

static uint32_t shared_callee(const struct call_tree *tree, uint32_t node)
{
    const struct call_node *nodes = tree->nodes.items;
    uint32_t child = nodes[node].first_child;
    while (child &&
           (__uint128_t)nodes[child].total * 100 < (__uint128_t)nodes[CALL_TREE_TOP].total * LEAST_SHARED_PERCENT)
        child = nodes[child].next_sibling;
    return child;
}

static struct chain find_chain(const struct profile *profile)
{
    struct chain chain = {0};
    struct call_tree tree;
    call_tree_build(&tree, profile, &(struct group_keys){.count = 0});
    for (uint32_t node = shared_callee(&tree, CALL_TREE_TOP), next; node && (next = shared_callee(&tree, node));
         node = next) {
        ARRAY_PUSH(&chain.callers, *tree.nodes.items[node].frame);
        chain.skipped += may_skip(tree.nodes.items[node].frame);
    }
    call_tree_free(&tree);
    if (chain.skipped + 1 < SHORTEST_CHAIN)
        chain.skipped = 0;
    return chain;
}

uint32_t shared_callers_count(const struct profile *profile)
{
    struct chain chain = find_chain(profile);
    ARRAY_FREE(&chain.callers);
    return chain.skipped;
}

/* By name, as the call tree merges frames. */
static bool is_caller_at(const struct chain *chain, uint32_t depth, const struct profile_frame *frame)
{
    const struct profile_frame *caller = depth < chain->callers.count ? &chain->callers.items[depth] : NULL;
    return caller && caller->name == frame->name && (caller->kind == FRAME_KERNEL) == (frame->kind == FRAME_KERNEL);
}

static void replace_chain(struct profile *profile, const struct chain *chain)
{
    struct profile old = profile_take_stacks(profile);
    AUTO_FREE uint32_t *frames = profile_copy_frames(profile, &old);
    AUTO_FREE char *name = xasprintf("[%u" SHARED_CALLERS_SUFFIX, chain->skipped);
    uint32_t stand_in = profile_frame_id(profile, &(struct profile_frame){.name = name, .kind = FRAME_GROUP});

    AUTO_FREE struct stack_fate *fates = xcalloc(old.stacks.count, sizeof *fates);
    fates[PROFILE_EMPTY_STACK].is_in_chain = true;
    for (size_t i = 1; i < old.stacks.count; i++) {
        uint32_t frame = old.stacks.items[i].frame;
        struct stack_fate *fate = &fates[i];
        *fate = fates[old.stacks.items[i].parent];
        fate->is_in_chain &= is_caller_at(chain, fate->depth++, &old.frames.items[frame]);
        bool is_skipped = fate->is_in_chain && may_skip(&old.frames.items[frame]);
        if (!is_skipped || !fate->has_skipped)
            fate->id = profile_stack_id(profile, fate->id, is_skipped ? stand_in : frames[frame]);
        fate->has_skipped |= is_skipped;
    }
    ARRAY_FOREACH (sample, &profile->samples) {
        struct profile_stack innermost = old.stacks.items[sample->stack];
        if (sample->stack != PROFILE_EMPTY_STACK)
            sample->stack = profile_stack_id(profile, fates[innermost.parent].id, frames[innermost.frame]);
    }
    ARRAY_FREE(&old.frames);
    ARRAY_FREE(&old.stacks);
    profile_add_note(
        profile, "%s stands for the chain of callers that at least %d%% of the samples share, or for its outer part.",
        name, LEAST_SHARED_PERCENT);
}

void shared_callers_skip(struct profile *profile)
{
    struct chain chain = find_chain(profile);
    if (chain.skipped)
        replace_chain(profile, &chain);
    ARRAY_FREE(&chain.callers);
}
