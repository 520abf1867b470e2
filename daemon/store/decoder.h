/* Reads the samples of one segment, in the order in which they were stored. It trusts none of the bytes. */
#pragma once

#include "daemon/store/block.h"
#include "daemon/store/call_graph.h"
#include "daemon/store/detail_model.h"
#include "profile/profile.h"
#include "util/map.h"

/* `frames` are for decoder_frame(), and `track` is an index into the decoder's `tracks`. */
struct stored_sample {
    const uint32_t *frames; /* the root first */
    uint32_t depth;
    uint32_t track;
    uint64_t time_ns; /* in a window, spread evenly over it */
    uint64_t weight;
    uint16_t cpu, flags;
};

/* A frame with those of its details that were asked for. */
struct variant {
    uint32_t frame; /* without them */
    uint32_t pc;
    struct face face; /* its method is that of the pc too */
};

/* Callers may read the first five fields; the rest are private. */
struct decoder {
    /* Set it before the first sample. Without any, the details cost nothing. With some, a sample's frames are indexes
     * into `variants`. */
    enum frame_detail details;
    ARRAY(struct variant) variants;
    ARRAY(struct profile_track) tracks;
    struct block block; /* the current one */
    bool is_damaged;    /* why reading ended early */

    ARRAY(struct profile_frame) frames;
    ARRAY(const char *) classes;
    const struct packed_blocks *blocks;
    struct block_packer *packer;
    size_t next_block;
    struct buffer recent_names;
    ARRAY(char *) name_bytes;
    struct byte_reader columns[COLUMN_COUNT];
    uint64_t entries_left, weight_read;
    struct call_graph graph;
    uint32_t unused_frame;
    ARRAY(uint32_t) stack;
    struct stored_sample sample;
    uint64_t time;
    struct detail_model *model;
    struct bit_coder coder;
    struct map variant_by_hash; /* an index of `variants` + 1 */
    ARRAY(struct detailed_level) levels;
    ARRAY(uint32_t) variant_stack;
    uint32_t spot_level; /* of the previous sample */
};

/* The decoder borrows `blocks` and `packer`. */
void decoder_init(struct decoder *decoder, const struct packed_blocks *blocks, struct block_packer *packer);
void decoder_free(struct decoder *decoder);

/* Returns false at the end. Read every sample of a block before going to the next. */
bool decoder_next_block(struct decoder *decoder);

/* NULL at the end of the block. The sample is valid until the next call. */
const struct stored_sample *decoder_next_sample(struct decoder *decoder);

/* Whether the current block was stored with details. If not, those of its frames are unknown. */
static inline bool decoder_has_details(const struct decoder *decoder)
{
    return decoder->block.columns[COLUMN_DETAILS].size > 0;
}

/* One of a sample's frames. Its `method` is a number of this segment. Its texts last as long as the decoder. */
struct profile_frame decoder_frame(const struct decoder *decoder, uint32_t id);
