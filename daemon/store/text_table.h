/* The tables `texts`, `text_batches` and `text_uses`: the source of methods, once for each user.
 *
 * One text is too short to compress, so they are kept in batches. Triggers drop a batch with the last segment that uses
 * it. */
#pragma once

#include "daemon/store/block.h"
#include "daemon/store/database.h"

enum {
    TEXT_OVERHEAD = 32 /* its row and its index entry */
};

struct text_place {
    int64_t batch; /* 0 where there is no such text */
    uint32_t position;
};

/* Among the batches that were begun from that steady time on. `key` is a version_key(). */
struct text_place text_table_find(struct database *database, uint32_t uid, uint64_t key, uint64_t since_ns);
void text_table_use(struct database *database, int64_t segment, int64_t batch);

struct new_text {
    uint64_t key;
    const char *text;
};

struct text_owner {
    int64_t segment;
    uint32_t uid;
    uint64_t start_ns; /* of the segment */
};

/* Adds them to `batch`, or to new ones where that is 0 or full. Returns the batch to add to next. */
int64_t text_table_add(struct database *database, struct block_packer *packer, const struct text_owner *owner,
                       int64_t batch, const struct new_text *texts, size_t count);

/* Appends the batch as it is stored. Unpacked with block_decompress(), it holds its texts, each with its NUL. */
void text_table_load(struct database *database, int64_t batch, struct buffer *packed);

/* NULL if the batch has too few. */
const char *text_batch_at(const struct buffer *plain, uint32_t position);
