#include "daemon/store/merge.h"

#include "daemon/store/encoder.h"
#include "daemon/store/thinner.h"
#include "util/clock.h"

enum {
    COARSE_MAX_STACKS = 1000,
    /* A window with more frames than this is written in parts, which bounds memory. */
    MAX_WINDOW_FRAMES = 1 << 19,
};

struct entry {
    struct stored_sample sample;
    size_t first_frame; /* in `frames`, which moves while the window fills */
};

struct merge {
    enum segment_level level;
    struct decoder decoder;
    struct encoder *encoder;
    struct block_packer *packer;
    struct thinner thinner;
    struct buffer recent_names;
    struct packed_blocks *merged;
    ARRAY(struct sample_frame) sample_frames;

    uint64_t window;
    struct block_span span;
    ARRAY(struct entry) entries;
    ARRAY(uint32_t) frames;
};

/* Any order will do in which stacks with a common root are neighbours. */
static int compare_entries(const void *left, const void *right)
{
    const struct stored_sample *a = &((const struct entry *)left)->sample, *b = &((const struct entry *)right)->sample;
    if (a->track != b->track)
        return a->track < b->track ? -1 : 1;
    int order = memcmp(a->frames, b->frames, (a->depth < b->depth ? a->depth : b->depth) * sizeof *a->frames);
    if (order)
        return order;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return a->flags - b->flags;
}

static void join_equal_entries(struct merge *merge)
{
    struct entry *entries = merge->entries.items;
    ARRAY_FOREACH (entry, &merge->entries)
        entry->sample.frames = merge->frames.items + entry->first_frame;
    qsort(entries, merge->entries.count, sizeof *entries, compare_entries);
    size_t last = 0;
    for (size_t i = 1; i < merge->entries.count; i++) {
        if (compare_entries(&entries[last], &entries[i]) == 0)
            entries[last].sample.weight += entries[i].sample.weight;
        else
            entries[++last] = entries[i];
    }
    merge->entries.count = last + 1;
}

static void encode(struct merge *merge, const struct stored_sample *stored)
{
    if (!stored)
        return;
    ARRAY_RESERVE(&merge->sample_frames, stored->depth);
    for (uint32_t level = 0; level < stored->depth; level++) {
        uint32_t id = stored->frames[level];
        merge->sample_frames.items[level] =
            (struct sample_frame){.serial = id, .frame = &merge->decoder.frames.items[id]};
    }
    struct sample sample = {
        .frames = merge->sample_frames.items,
        .frame_count = stored->depth,
        .weight = stored->weight,
        .track = merge->decoder.tracks.items[stored->track],
        .cpu = PROFILE_NO_CPU,
        .flags = stored->flags,
    };
    encoder_add(merge->encoder, &sample);
}

static void write_window(struct merge *merge)
{
    if (!merge->entries.count)
        return;
    join_equal_entries(merge);
    /* Thinning in sorted order keeps the weight of every subtree within a few strides of the truth. */
    bool is_thinned = merge->level == LEVEL_COARSE && merge->entries.count > COARSE_MAX_STACKS;
    merge->thinner.stride = is_thinned ? merge->span.samples / COARSE_MAX_STACKS + 1 : 1;
    ARRAY_FOREACH (entry, &merge->entries)
        encode(merge, thinner_add(&merge->thinner, &entry->sample));
    encode(merge, thinner_finish(&merge->thinner));

    struct block block = encoder_cut(merge->encoder);
    block.span = merge->span;
    block.is_thinned = is_thinned;
    struct packed_block packed;
    block_pack(merge->packer, &block, &merge->recent_names, &packed);
    block_free(&block);
    ARRAY_PUSH(&merge->merged->all, packed);
    merge->entries.count = merge->frames.count = 0;
    merge->span = (struct block_span){0};
}

static void add_sample(struct merge *merge, const struct stored_sample *sample)
{
    const struct block *block = &merge->decoder.block;
    struct block_span span = {sample->time_ns, sample->time_ns + 1, sample->weight};
    if (!block->time_unit_ns)
        span = (struct block_span){block->span.start_ns, block->span.end_ns, sample->weight};

    uint64_t window = span.start_ns / ((merge->level == LEVEL_MINUTES ? 60 : 600) * NS_PER_S);
    if (window != merge->window || merge->frames.count > MAX_WINDOW_FRAMES)
        write_window(merge);
    merge->window = window;
    block_span_extend(&merge->span, &span);
    ARRAY_PUSH(&merge->entries, (struct entry){*sample, merge->frames.count});
    ARRAY_RESERVE(&merge->frames, merge->frames.count + sample->depth);
    memcpy(merge->frames.items + merge->frames.count, sample->frames, sample->depth * sizeof *sample->frames);
    merge->frames.count += sample->depth;
}

bool merge_segment(const struct packed_blocks *blocks, enum segment_level level, struct packed_blocks *merged)
{
    *merged = (struct packed_blocks){0};
    struct merge merge = {.level = level, .encoder = encoder_new(0), .packer = block_packer_new(), .merged = merged};
    decoder_init(&merge.decoder, blocks, merge.packer);
    while (decoder_next_block(&merge.decoder)) {
        for (const struct stored_sample *sample; (sample = decoder_next_sample(&merge.decoder));)
            add_sample(&merge, sample);
    }
    write_window(&merge);

    bool is_sound = !merge.decoder.is_damaged;
    decoder_free(&merge.decoder);
    encoder_free(merge.encoder);
    block_packer_free(merge.packer);
    thinner_free(&merge.thinner);
    buffer_free(&merge.recent_names);
    ARRAY_FREE(&merge.sample_frames);
    ARRAY_FREE(&merge.entries);
    ARRAY_FREE(&merge.frames);
    return is_sound;
}
