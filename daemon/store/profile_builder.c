#include "daemon/store/profile_builder.h"

enum {
    NAME_OVERHEAD = 200
};

void profile_builder_begin_segment(struct profile_builder *builder)
{
    builder->frame_ids.count = builder->track_ids.count = builder->previous.count = 0;
}

static size_t length_of(const char *text)
{
    return text ? strlen(text) : 0;
}

static uint32_t frame_id(struct profile_builder *builder, const struct decoder *decoder, uint32_t stored)
{
    while (builder->frame_ids.count <= stored)
        ARRAY_PUSH(&builder->frame_ids, 0);
    uint32_t *id = &builder->frame_ids.items[stored];
    if (!*id) {
        size_t known = builder->profile->frames.count;
        struct profile_frame frame = decoder_frame(decoder, stored);
        placer_place(builder->placer, &frame);
        *id = profile_frame_id(builder->profile, &frame) + 1;
        if (*id > known)
            builder->name_bytes += NAME_OVERHEAD + length_of(frame.name) + length_of(frame.receiver_class);
    }
    return *id - 1;
}

static uint32_t track_id(struct profile_builder *builder, const struct decoder *decoder, uint32_t stored)
{
    while (builder->track_ids.count <= stored)
        ARRAY_PUSH(&builder->track_ids, 0);
    uint32_t *id = &builder->track_ids.items[stored];
    if (!*id) {
        size_t known = builder->profile->tracks.count;
        *id = profile_track_id(builder->profile, &decoder->tracks.items[stored]) + 1;
        if (*id > known)
            builder->name_bytes += NAME_OVERHEAD + length_of(decoder->tracks.items[stored].process_name);
    }
    return *id - 1;
}

/* Most frames call what they called last time, and that is much quicker to check than the profile's hash table. */
static uint32_t callee_stack(struct profile_builder *builder, uint32_t parent, uint32_t frame)
{
    while (builder->last_callees.count <= parent)
        ARRAY_PUSH(&builder->last_callees, (struct frame_and_stack){0});
    struct frame_and_stack *last = &builder->last_callees.items[parent];
    if (last->stack == PROFILE_EMPTY_STACK || last->frame != frame)
        *last = (struct frame_and_stack){frame, profile_stack_id(builder->profile, parent, frame)};
    return last->stack;
}

static uint32_t stack_id(struct profile_builder *builder, const struct decoder *decoder,
                         const struct stored_sample *sample)
{
    ARRAY_RESERVE(&builder->previous, sample->depth);
    struct frame_and_stack *previous = builder->previous.items;
    uint32_t level = 0;
    while (level < sample->depth && level < builder->previous.count && previous[level].frame == sample->frames[level])
        level++;
    uint32_t stack = level ? previous[level - 1].stack : PROFILE_EMPTY_STACK;
    for (; level < sample->depth; level++) {
        stack = callee_stack(builder, stack, frame_id(builder, decoder, sample->frames[level]));
        previous[level] = (struct frame_and_stack){sample->frames[level], stack};
    }
    builder->previous.count = sample->depth;
    return stack;
}

static void add_to_total(struct profile_builder *builder, const struct profile_sample *sample)
{
    uint64_t key =
        hash_word((uint64_t)sample->stack << 32 | sample->track, (uint64_t)sample->cpu << 16 | sample->flags);
    for (uint64_t found; (found = map_get(&builder->sample_by_hash, key)); key++) {
        struct profile_sample *total = &builder->profile->samples.items[found - 1];
        if (total->stack == sample->stack && total->track == sample->track && total->cpu == sample->cpu &&
            total->flags == sample->flags) {
            total->weight += sample->weight;
            return;
        }
    }
    profile_add_sample(builder->profile, sample);
    map_put(&builder->sample_by_hash, key, builder->profile->samples.count);
}

void profile_builder_add(struct profile_builder *builder, const struct decoder *decoder,
                         const struct stored_sample *stored, uint64_t weight)
{
    struct profile_sample sample = {
        .time_ns = builder->detail == HISTORY_TIMED ? stored->time_ns : 0,
        .weight = weight,
        .stack = stack_id(builder, decoder, stored),
        .track = track_id(builder, decoder, stored->track),
        .cpu = stored->cpu,
        .flags = stored->flags,
    };
    if (builder->detail == HISTORY_TIMED)
        profile_add_sample(builder->profile, &sample);
    else
        add_to_total(builder, &sample);
}

bool profile_builder_is_full(const struct profile_builder *builder)
{
    return builder->profile->stacks.count > BUILDER_MAX_STACKS ||
           builder->profile->samples.count > BUILDER_MAX_SAMPLES || builder->name_bytes > BUILDER_MAX_NAME_BYTES;
}

struct profile *profile_builder_finish(struct profile_builder *builder)
{
    map_free(&builder->sample_by_hash);
    ARRAY_FREE(&builder->last_callees);
    ARRAY_FREE(&builder->frame_ids);
    ARRAY_FREE(&builder->track_ids);
    ARRAY_FREE(&builder->previous);
    return builder->profile;
}
