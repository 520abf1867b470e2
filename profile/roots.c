#include "profile/roots.h"

#include "profile/call_tree.h"
#include "util/map.h"

struct copier {
    const struct profile *source;
    const struct group_keys *by;
    struct profile *result;
    uint32_t *frames;
    struct map roots;  /* by track and CPU: a stack of the result + 1 */
    struct map stacks; /* by a root and a stack of the source: a stack of the result */
    ARRAY(uint32_t) path;
};

static uint32_t call_named(struct profile *profile, uint32_t parent, const char *name, enum frame_kind kind)
{
    uint32_t frame = profile_frame_id(profile, &(struct profile_frame){.name = name, .kind = kind});
    return profile_stack_id(profile, parent, frame);
}

static uint32_t root_of(struct copier *copier, const struct profile_sample *sample)
{
    uint64_t key = (uint64_t)sample->track << 16 | sample->cpu, found = map_get(&copier->roots, key);
    if (found)
        return found - 1;
    uint32_t root = PROFILE_EMPTY_STACK;
    for (uint32_t i = 0; i < copier->by->count; i++) {
        AUTO_BUFFER struct buffer name = {0};
        group_append_name(&name, copier->by->keys[i], group_track_of(copier->source, sample), sample->cpu);
        root = call_named(copier->result, root, name.data, FRAME_GROUP);
    }
    map_put(&copier->roots, key, root + 1);
    return root;
}

static uint32_t stack_under(struct copier *copier, uint64_t root, uint32_t stack)
{
    if (stack == PROFILE_EMPTY_STACK)
        return call_named(copier->result, root, NO_FRAMES_NAME, FRAME_MISSING);
    const struct profile_stack *stacks = copier->source->stacks.items;
    uint32_t id = 0;
    for (; stack && !(id = map_get(&copier->stacks, root << 32 | stack)); stack = stacks[stack].parent)
        ARRAY_PUSH(&copier->path, stack);
    for (id = id ? id : root; copier->path.count > 0;) {
        stack = copier->path.items[--copier->path.count];
        id = profile_stack_id(copier->result, id, copier->frames[stacks[stack].frame]);
        map_put(&copier->stacks, root << 32 | stack, id);
    }
    return id;
}

struct profile *profile_with_roots(const struct profile *profile, const struct group_keys *by)
{
    struct copier copier = {.source = profile, .by = by, .result = profile_new_without_samples(profile)};
    copier.frames = profile_copy_frames(copier.result, profile);
    ARRAY_FOREACH (original, &profile->samples) {
        struct profile_sample sample = *original;
        sample.stack = stack_under(&copier, root_of(&copier, original), original->stack);
        profile_add_sample(copier.result, &sample);
    }
    free(copier.frames);
    map_free(&copier.roots);
    map_free(&copier.stacks);
    ARRAY_FREE(&copier.path);
    return copier.result;
}
