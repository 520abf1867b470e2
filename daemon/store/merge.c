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
    size_t first_frame;    /* in `frames`, which moves while the window fills */
    uint64_t plain_weight; /* of all that differ only in details, in the first of them; else 0 */
};

struct merge {
    enum segment_level level;
    struct decoder decoder;
    struct encoder *encoder;
    struct block_packer *packer;
    struct thinner of_stacks, of_details;
    struct buffer recent_names;
    struct merged_segment *merged;
    ARRAY(struct sample_frame) sample_frames;
    ARRAY(struct profile_frame) profile_frames;

    uint64_t window;
    struct block_span span;
    ARRAY(struct entry) entries;
    ARRAY(uint32_t) frames;
};

static uint32_t plain_frame(const struct decoder *decoder, uint32_t id)
{
    return decoder->details ? decoder->variants.items[id].frame : id;
}

/* Without their details. Any order will do in which stacks with a common root are neighbours. */
static int compare_plainly(const struct stored_sample *a, const struct stored_sample *b, const struct decoder *decoder)
{
    if (a->track != b->track)
        return a->track < b->track ? -1 : 1;
    for (uint32_t level = 0; level < a->depth && level < b->depth; level++) {
        if (a->frames[level] == b->frames[level])
            continue;
        uint32_t a_frame = plain_frame(decoder, a->frames[level]), b_frame = plain_frame(decoder, b->frames[level]);
        if (a_frame != b_frame)
            return a_frame < b_frame ? -1 : 1;
    }
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return a->flags - b->flags;
}

static int compare_entries(const void *left, const void *right, void *decoder)
{
    const struct stored_sample *a = &((const struct entry *)left)->sample, *b = &((const struct entry *)right)->sample;
    return compare_plainly(a, b, decoder) ?: memcmp(a->frames, b->frames, a->depth * sizeof *a->frames);
}

/* Returns how many would be left without their details. */
static size_t join_equal_entries(struct merge *merge)
{
    struct entry *entries = merge->entries.items;
    ARRAY_FOREACH (entry, &merge->entries)
        entry->sample.frames = merge->frames.items + entry->first_frame;
    qsort_r(entries, merge->entries.count, sizeof *entries, compare_entries, &merge->decoder);
    size_t last = 0, first_alike = 0, plain_count = 1;
    entries[0].plain_weight = entries[0].sample.weight;
    for (size_t i = 1; i < merge->entries.count; i++) {
        uint64_t weight = entries[i].sample.weight;
        if (compare_entries(&entries[last], &entries[i], &merge->decoder) == 0) {
            entries[last].sample.weight += weight;
        } else {
            entries[++last] = entries[i];
            if (compare_plainly(&entries[last - 1].sample, &entries[last].sample, &merge->decoder) != 0) {
                first_alike = last;
                plain_count++;
            }
        }
        entries[first_alike].plain_weight += weight;
    }
    merge->entries.count = last + 1;
    return plain_count;
}

static void encode(struct merge *merge, const struct stored_sample *stored)
{
    if (!stored)
        return;
    const struct decoder *decoder = &merge->decoder;
    ARRAY_RESERVE(&merge->sample_frames, stored->depth);
    ARRAY_RESERVE(&merge->profile_frames, stored->depth);
    for (uint32_t level = 0; level < stored->depth; level++) {
        uint32_t id = stored->frames[level];
        struct profile_frame *frame = &merge->profile_frames.items[level];
        *frame = decoder_frame(decoder, id);
        merge->sample_frames.items[level] =
            (struct sample_frame){.serial = plain_frame(decoder, id),
                                  .frame = frame,
                                  .receiver_number = decoder->details ? decoder->variants.items[id].face.receiver : 0};
        if (frame->method)
            map_put(&merge->merged->methods, frame->method, true);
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

/* Thinning in sorted order keeps the weight of every subtree within a few strides of the truth. A stack that would be
 * exact without details is thinned on its own, so that only its details are affected. */
static void thin_window(struct merge *merge, uint64_t stride, bool thins_stacks)
{
    struct thinner *thinner = &merge->of_details;
    merge->of_details.stride = merge->of_stacks.stride = stride;
    ARRAY_FOREACH (entry, &merge->entries) {
        if (entry->plain_weight) {
            encode(merge, thinner_finish(&merge->of_details));
            thinner = thins_stacks && entry->plain_weight < stride ? &merge->of_stacks : &merge->of_details;
        }
        encode(merge, thinner_add(thinner, &entry->sample));
    }
    encode(merge, thinner_finish(&merge->of_details));
    encode(merge, thinner_finish(&merge->of_stacks));
}

static void write_window(struct merge *merge)
{
    if (!merge->entries.count)
        return;
    bool is_thinned = join_equal_entries(merge) > COARSE_MAX_STACKS && merge->level == LEVEL_COARSE;
    bool is_crowded = merge->entries.count > COARSE_MAX_STACKS && merge->level == LEVEL_COARSE;
    thin_window(merge, is_crowded ? merge->span.samples / COARSE_MAX_STACKS + 1 : 1, is_thinned);

    struct block block = encoder_cut(merge->encoder);
    block.span = merge->span;
    block.is_thinned = is_thinned;
    block.has_thinned_details = is_crowded && !is_thinned;
    struct packed_block packed;
    block_pack(merge->packer, &block, &merge->recent_names, &packed);
    block_free(&block);
    ARRAY_PUSH(&merge->merged->blocks.all, packed);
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
    ARRAY_PUSH(&merge->entries, (struct entry){*sample, merge->frames.count, 0});
    ARRAY_RESERVE(&merge->frames, merge->frames.count + sample->depth);
    memcpy(merge->frames.items + merge->frames.count, sample->frames, sample->depth * sizeof *sample->frames);
    merge->frames.count += sample->depth;
}

bool merge_segment(const struct packed_blocks *blocks, enum segment_level level, struct merged_segment *merged)
{
    *merged = (struct merged_segment){0};
    struct merge merge = {.level = level, .encoder = encoder_new(0), .packer = block_packer_new(), .merged = merged};
    decoder_init(&merge.decoder, blocks, merge.packer);
    while (decoder_next_block(&merge.decoder)) {
        if (merge.decoder.block.sequence == 0 && decoder_has_details(&merge.decoder)) {
            merge.decoder.details = DETAIL_ALL;
            encoder_keep_details(merge.encoder, NULL);
        }
        for (const struct stored_sample *sample; (sample = decoder_next_sample(&merge.decoder));)
            add_sample(&merge, sample);
    }
    write_window(&merge);

    bool is_sound = !merge.decoder.is_damaged;
    decoder_free(&merge.decoder);
    encoder_free(merge.encoder);
    block_packer_free(merge.packer);
    thinner_free(&merge.of_stacks);
    thinner_free(&merge.of_details);
    buffer_free(&merge.recent_names);
    ARRAY_FREE(&merge.sample_frames);
    ARRAY_FREE(&merge.profile_frames);
    ARRAY_FREE(&merge.entries);
    ARRAY_FREE(&merge.frames);
    return is_sound;
}

void merged_segment_free(struct merged_segment *merged)
{
    packed_blocks_free(&merged->blocks);
    map_free(&merged->methods);
}
