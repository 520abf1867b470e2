/* Reads the samples of one segment, in the order in which they were stored. It trusts none of the bytes. */
#pragma once

#include "daemon/store/block.h"
#include "daemon/store/call_graph.h"
#include "profile/profile.h"

/* `frames` and `track` are indexes into the decoder's `frames` and `tracks`. */
struct stored_sample {
    const uint32_t *frames; /* the root first */
    uint32_t depth;
    uint32_t track;
    uint64_t time_ns; /* in a window, spread evenly over it */
    uint64_t weight;
    uint16_t cpu, flags;
};

/* Callers may read the first four fields; the rest are private. */
struct decoder {
    ARRAY(struct profile_frame) frames;
    ARRAY(struct profile_track) tracks;
    struct block block; /* the current one */
    bool is_damaged;    /* why reading ended early */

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
};

/* The decoder borrows `blocks` and `packer`. */
void decoder_init(struct decoder *decoder, const struct packed_blocks *blocks, struct block_packer *packer);
void decoder_free(struct decoder *decoder);

/* Returns false at the end. Read every sample of a block before going to the next. */
bool decoder_next_block(struct decoder *decoder);

/* NULL at the end of the block. The sample is valid until the next call. */
const struct stored_sample *decoder_next_sample(struct decoder *decoder);
