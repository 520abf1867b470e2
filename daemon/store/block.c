#include "daemon/store/block.h"

#include "util/log.h"

#include <zstd.h>

enum {
    RECENT_NAMES_SIZE = 32768,
    FEW_NAMES_SIZE = 4096,
    NAMES_LEVEL = 5,
    DATA_LEVEL = 1,
    HASH_LOG = 15, /* keeps zstd's tables small even for a huge block */
    MIN_COLUMN_FOR_OWN_CODE = 64,
    MAX_UNPACKED_SIZE = 64 << 20,
};

struct block_packer {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
};

struct block_packer *block_packer_new(void)
{
    return xcalloc(1, sizeof(struct block_packer));
}

void block_packer_free(struct block_packer *packer)
{
    if (!packer)
        return;
    ZSTD_freeCCtx(packer->compressor);
    ZSTD_freeDCtx(packer->decompressor);
    free(packer);
}

/* With room for the output, zstd fails only where the host is out of memory (see util/memory.h). */
static void require(bool has_worked)
{
    if (!has_worked) {
        log_error("out of memory in zstd");
        abort();
    }
}

/* Makes one zstd frame of all the parts. */
static void compress(struct block_packer *packer, int level, const struct buffer *prefix, const struct buffer *parts,
                     size_t part_count, struct buffer *packed)
{
    size_t size = 0, bound = 1;
    for (size_t i = 0; i < part_count; i++) {
        size += parts[i].size;
        bound += ZSTD_compressBound(parts[i].size);
    }
    if (!packer->compressor)
        require((packer->compressor = ZSTD_createCCtx()));
    ZSTD_CCtx *context = packer->compressor;
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, HASH_LOG);
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(context, size);
    if (prefix)
        ZSTD_CCtx_refPrefix(context, prefix->data, prefix->size);

    ZSTD_outBuffer output = {.dst = xcalloc(bound, 1), .size = bound - 1};
    for (size_t i = 0; i < part_count; i++) {
        ZSTD_inBuffer input = {.src = parts[i].data, .size = parts[i].size};
        ZSTD_EndDirective then = i + 1 == part_count                     ? ZSTD_e_end
                                 : input.size >= MIN_COLUMN_FOR_OWN_CODE ? ZSTD_e_flush
                                                                         : ZSTD_e_continue;
        size_t unwritten = ZSTD_compressStream2(context, &output, &input, then);
        require(!ZSTD_isError(unwritten) && input.pos == input.size && (then == ZSTD_e_continue || !unwritten));
    }
    *packed = (struct buffer){.data = output.dst, .size = output.pos, .capacity = bound};
}

void block_compress(struct block_packer *packer, const struct buffer *prefix, const struct buffer *plain,
                    struct buffer *packed)
{
    compress(packer, NAMES_LEVEL, prefix, plain, 1, packed);
}

bool block_decompress(struct block_packer *packer, const struct buffer *prefix, const struct buffer *packed,
                      struct buffer *plain)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed->data, packed->size);
    if (size > MAX_UNPACKED_SIZE)
        return false;
    if (!packer->decompressor)
        require((packer->decompressor = ZSTD_createDCtx()));
    ZSTD_DCtx_reset(packer->decompressor, ZSTD_reset_session_and_parameters);
    if (prefix)
        ZSTD_DCtx_refPrefix(packer->decompressor, prefix->data, prefix->size);
    *plain = (struct buffer){.data = xcalloc(size + 1, 1), .size = size, .capacity = size + 1};
    return ZSTD_decompressDCtx(packer->decompressor, plain->data, size, packed->data, packed->size) == size;
}

static void remember_names(struct buffer *recent, const struct buffer *names)
{
    size_t added = names->size < RECENT_NAMES_SIZE ? names->size : RECENT_NAMES_SIZE;
    if (recent->size + added > RECENT_NAMES_SIZE) {
        size_t kept = RECENT_NAMES_SIZE - added;
        memmove(recent->data, recent->data + recent->size - kept, kept);
        recent->size = kept;
    }
    buffer_append(recent, names->data + names->size - added, added);
}

void block_pack(struct block_packer *packer, const struct block *block, struct buffer *recent_names,
                struct packed_block *packed)
{
    *packed = (struct packed_block){.sequence = block->sequence, .span = block->span};
    packed->detail_bytes = block->columns[COLUMN_DETAILS].size;
    activity_write(&block->seconds, &packed->activity);
    if (block->names.size) {
        /* The higher level takes long to index the recent names, however few the new ones are. */
        int level = block->names.size < FEW_NAMES_SIZE ? DATA_LEVEL : NAMES_LEVEL;
        compress(packer, level, recent_names, &block->names, 1, &packed->names);
        remember_names(recent_names, &block->names);
    }

    AUTO_BUFFER struct buffer header = {0};
    put_varint(&header, block->entry_count);
    put_varint(&header, block->time_unit_ns);
    put_varint(&header, block->is_thinned | block->has_thinned_details << 1);
    put_varint(&header, COLUMN_COUNT);
    struct buffer parts[1 + COLUMN_COUNT];
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        put_varint(&header, block->columns[i].size);
        parts[1 + i] = block->columns[i];
    }
    parts[0] = header;
    compress(packer, DATA_LEVEL, NULL, parts, COUNT_OF(parts), &packed->data);
}

bool block_unpack(struct block_packer *packer, const struct packed_block *packed, struct buffer *recent_names,
                  struct block *block)
{
    *block = (struct block){.sequence = packed->sequence, .span = packed->span};
    if (packed->names.size) {
        if (!block_decompress(packer, recent_names, &packed->names, &block->names))
            return false;
        remember_names(recent_names, &block->names);
    }

    AUTO_BUFFER struct buffer data = {0};
    if (!block_decompress(packer, NULL, &packed->data, &data))
        return false;
    struct byte_reader reader = reader_of(&data);
    block->entry_count = take_varint(&reader);
    block->time_unit_ns = take_varint(&reader);
    uint64_t thinning = take_varint(&reader);
    block->is_thinned = thinning & 1;
    block->has_thinned_details = thinning & 2;
    uint64_t column_count = take_varint(&reader), sizes[COLUMN_COUNT] = {0};
    /* Columns that a later release adds come last, and are passed over. */
    for (uint64_t i = 0; i < column_count && !reader.failed; i++) {
        uint64_t size = take_varint(&reader);
        if (i < COLUMN_COUNT)
            sizes[i] = size;
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        struct byte_reader column = take_bytes(&reader, sizes[i]);
        buffer_append(&block->columns[i], column.next, column.left);
    }
    return !reader.failed;
}

void block_span_extend(struct block_span *span, const struct block_span *added)
{
    if (!span->end_ns || added->start_ns < span->start_ns)
        span->start_ns = added->start_ns;
    if (added->end_ns > span->end_ns)
        span->end_ns = added->end_ns;
    span->samples += added->samples;
}

size_t block_size(const struct block *block)
{
    size_t size = block->names.size + block->seconds.slots.count * sizeof(struct activity_slot);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        size += block->columns[i].size;
    return size;
}

void block_free(struct block *block)
{
    buffer_free(&block->names);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        buffer_free(&block->columns[i]);
    ARRAY_FREE(&block->seconds.slots);
}

void packed_block_free(struct packed_block *packed)
{
    buffer_free(&packed->names);
    buffer_free(&packed->data);
    buffer_free(&packed->activity);
}

void packed_blocks_free(struct packed_blocks *blocks)
{
    ARRAY_FOREACH (packed, &blocks->all)
        packed_block_free(packed);
    ARRAY_FREE(&blocks->all);
}
