/* A block is what one flush writes of one VM, or one window of merged samples. A segment is a run of blocks that share
 * their frames, tracks and call graph, so it is read from its start, and dropped as a whole with all its names.
 * docs/store-format.md describes the bytes. */
#pragma once

#include "daemon/store/activity.h"

/* Values of one kind share a column, which compresses better because each column gets its own entropy code. */
enum block_column {
    COLUMN_CHANGES, /* for each sample, enum sample_change, with the sample's flags in the higher bits */
    COLUMN_TIMES,
    COLUMN_SHARED,  /* how many frames, from the root, are those of the previous sample */
    COLUMN_STEPS,   /* the other frames, as ranks in the call graph (call_graph.h) */
    COLUMN_VALUES,  /* the rare numbers that other columns announce */
    COLUMN_DETAILS, /* see detail_model.h; empty where the samples have none */
    COLUMN_COUNT,
};

enum sample_change {
    CHANGE_TRACK = 1 << 0,
    CHANGE_CPU = 1 << 1,
    CHANGE_WEIGHT = 1 << 2, /* the weight is not 1 */
};

enum {
    CHANGE_BITS = 3,
    /* A step is one byte. Its high half counts a run of frames of rank 0. Its low half gives one more frame:
     * STEP_NEW_CALL, STEP_FAR_RANK, or the frame's rank + 1. */
    STEP_MAX_RUN = 15,
    STEP_NEW_CALL = 0,
    STEP_FAR_RANK = 15,
};

struct block_span {
    uint64_t start_ns, end_ns; /* the end is just past the last sample */
    uint64_t samples;          /* the sum of the weights */
};

struct block {
    uint32_t sequence; /* within its segment, from 0 */
    struct block_span span;
    uint64_t entry_count;
    uint64_t time_unit_ns; /* 0 in a window, whose samples have no times */
    bool is_thinned, has_thinned_details;
    struct buffer names; /* the definitions (definition.h) that are new in this block, each after its size */
    struct buffer columns[COLUMN_COUNT];
    struct activity seconds;
};

/* A block as it is stored in the database. */
struct packed_block {
    uint32_t sequence;
    struct block_span span;
    struct buffer names, data, activity;
    size_t detail_bytes; /* of `data`; known only in one that has just been packed */
};

struct packed_blocks {
    ARRAY(struct packed_block) all;
};

/* Holds zstd's working memory, for one thread at a time. */
struct block_packer;

struct block_packer *block_packer_new(void);
void block_packer_free(struct block_packer *packer);

/* `recent_names` carries the end of a segment's names from block to block, because a few new names compress well only
 * against earlier ones. Start each segment with an empty one. */
void block_pack(struct block_packer *packer, const struct block *block, struct buffer *recent_names,
                struct packed_block *packed);

/* Returns false if the bytes are damaged. Either way, free `block` afterwards. It leaves `seconds` empty. */
bool block_unpack(struct block_packer *packer, const struct packed_block *packed, struct buffer *recent_names,
                  struct block *block);

/* For blocks that hold no samples. Makes one zstd frame, which is small if `prefix` is much like `plain`. `prefix` may
 * be NULL. */
void block_compress(struct block_packer *packer, const struct buffer *prefix, const struct buffer *plain,
                    struct buffer *packed);
/* Returns false if the bytes are damaged. Either way, free `plain` afterwards. */
bool block_decompress(struct block_packer *packer, const struct buffer *prefix, const struct buffer *packed,
                      struct buffer *plain);

void block_span_extend(struct block_span *span, const struct block_span *added);
size_t block_size(const struct block *block);
void block_free(struct block *block);
void packed_block_free(struct packed_block *packed);
void packed_blocks_free(struct packed_blocks *blocks);
