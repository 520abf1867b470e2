#include "cog/source/listing.h"

#include "util/protobuf.h"
#include "util/text.h"

/* The bytes are a message of Protocol Buffers. History keeps them, so these numbers never change. */
enum field {
    FIELD_FAULT = 1,
    FIELD_TEXT = 2,
    /* Varints. For each entry: twice the step of its pc, plus 1 if it begins a block, whose pcs start from 0; then the
     * step of its block, only if it begins one; then its line. */
    FIELD_LINES = 3,
    FIELD_BLOCK_NUMBERS = 4,
};

void cog_listing_clear(struct cog_listing *listing)
{
    free(listing->text);
    ARRAY_FREE(&listing->lines);
    ARRAY_FREE(&listing->block_numbers);
    *listing = (struct cog_listing){0};
}

size_t cog_listing_bytes(const struct cog_listing *listing)
{
    return (listing->text ? allocation_bytes(strlen(listing->text) + 1) : 0) + ARRAY_BYTES(&listing->lines) +
           ARRAY_BYTES(&listing->block_numbers);
}

static u64 rank(struct cog_spot spot)
{
    return (u64)spot.block << 32 | spot.pc;
}

u32 cog_listing_line(const struct cog_listing *listing, struct cog_spot spot)
{
    size_t after = 0;
    for (size_t end = listing->lines.count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (rank(listing->lines.items[middle].spot) <= rank(spot))
            after = middle + 1;
        else
            end = middle;
    }
    if (spot.pc == COG_UNKNOWN || after == 0 || listing->lines.items[after - 1].spot.block != spot.block)
        return 0;
    return listing->lines.items[after - 1].line;
}

u32 cog_listing_block(const struct cog_listing *listing, u32 block)
{
    if (!listing->text || block == 0)
        return block;
    return block <= listing->block_numbers.count ? listing->block_numbers.items[block - 1] : COG_UNKNOWN;
}

const char *cog_listing_reason(enum cog_listing_fault fault)
{
    static const char *const reasons[COG_LISTING_FAULT_COUNT] = {
        [COG_HAS_NO_SOURCE] = "the method points to no text in the image's files",
        [COG_UNKNOWN_DIALECT] = "the image is not known to be Cuis, Pharo or Squeak",
        [COG_FILE_IS_MISSING] = "the file with its source was not found",
        [COG_FILE_IS_DENIED] = "the VM's user may not read the file with its source",
        [COG_FILE_IS_UNREADABLE] = "the file with its source could not be read",
        [COG_FILE_IS_TOO_SHORT] = "the file ends before its source does",
        [COG_TEXT_IS_ANOTHER_METHODS] = "the text that it points to does not start with its selector",
        [COG_TEXT_DOES_NOT_MATCH] = "its source does not match its bytecodes",
        [COG_TEXT_WAS_NOT_READ] = "its source has not been read",
        [COG_FILE_IS_COMPRESSED] = "the file with its source is compressed",
        [COG_TEXT_IS_TOO_LARGE] = "the text that it points to is too long or too deeply nested",
        [COG_TEXT_DOES_NOT_DECODE] = "the text that it points to is not in the expected encoding",
        [COG_TEXT_DOES_NOT_PARSE] = "its source could not be parsed",
        [COG_BYTECODES_DO_NOT_DECODE] = "its bytecodes could not be decoded",
        [COG_FILE_IS_NOT_REGULAR] = "the file with its source is not a regular file",
    };
    return fault < COG_LISTING_FAULT_COUNT ? reasons[fault] : NULL;
}

void cog_listing_write(const struct cog_listing *listing, struct buffer *bytes)
{
    protobuf_add_number(bytes, FIELD_FAULT, listing->fault);
    if (listing->fault)
        return;
    protobuf_add_bytes(bytes, FIELD_TEXT, listing->text, strlen(listing->text));

    AUTO_BUFFER struct buffer numbers = {0};
    struct cog_spot last = {0};
    ARRAY_FOREACH (entry, &listing->lines) {
        u32 block_step = entry->spot.block - last.block;
        protobuf_add_varint(&numbers, (u64)(entry->spot.pc - (block_step ? 0 : last.pc)) << 1 | (block_step != 0));
        if (block_step)
            protobuf_add_varint(&numbers, block_step);
        protobuf_add_varint(&numbers, entry->line);
        last = entry->spot;
    }
    protobuf_move_message(bytes, FIELD_LINES, &numbers);

    ARRAY_FOREACH (number, &listing->block_numbers)
        protobuf_add_varint(&numbers, *number);
    if (numbers.size)
        protobuf_move_message(bytes, FIELD_BLOCK_NUMBERS, &numbers);
}

/* Returns its number of lines, or 0 if it is not clean. */
static u32 read_text(struct cog_listing *listing, struct protobuf_span span)
{
    size_t size = span.end - span.at;
    if (size > COG_MAX_SOURCE_TEXT)
        return 0;
    AUTO_BUFFER struct buffer clean = {0};
    u32 line_count = 1;
    for (const u8 *start = span.at, *at = start; at <= span.end; at++) {
        if (at < span.end && *at != '\n' && *at != '\t')
            continue;
        text_append_bytes(&clean, start, at - start);
        if (at == span.end)
            break;
        buffer_append(&clean, at, 1);
        line_count += *at == '\n';
        start = at + 1;
    }
    if (clean.size != size || memcmp(clean.data, span.at, size) != 0)
        return 0;
    listing->text = xmemdup(clean.data, size + 1);
    return line_count;
}

static bool read_at_most(struct protobuf_span *span, u64 limit, uint64_t *value)
{
    return protobuf_read_varint(span, value) && *value <= limit;
}

static bool read_lines(struct cog_listing *listing, struct protobuf_span span, u32 line_count)
{
    for (struct cog_spot last = {0}; span.at < span.end;) {
        uint64_t pc_step, block_step = 0, line;
        if (listing->lines.count == COG_MAX_COPY || !read_at_most(&span, UINT32_MAX, &pc_step) ||
            (pc_step & 1 && !read_at_most(&span, COG_MAX_COPY, &block_step)) || !read_at_most(&span, line_count, &line))
            return false;
        struct cog_spot spot = {last.block + block_step, (block_step ? 0 : last.pc) + (pc_step >> 1)};
        if (rank(spot) <= rank(last))
            return false;
        ARRAY_PUSH(&listing->lines, (struct cog_line){spot, line});
        last = spot;
    }
    return true;
}

static bool read_block_numbers(struct cog_listing *listing, struct protobuf_span span)
{
    for (uint64_t number; span.at < span.end;) {
        if (listing->block_numbers.count == COG_MAX_COPY || !read_at_most(&span, COG_UNKNOWN, &number) || number == 0)
            return false;
        ARRAY_PUSH(&listing->block_numbers, number);
    }
    return true;
}

static bool read_fields(struct cog_listing *listing, struct protobuf_span span)
{
    struct protobuf_field field, fields[FIELD_BLOCK_NUMBERS + 1] = {0};
    while (protobuf_read_field(&span, &field)) {
        if (field.id < COUNT_OF(fields))
            fields[field.id] = field;
    }
    if (span.at != span.end || fields[FIELD_FAULT].number >= COG_LISTING_FAULT_COUNT)
        return false;
    listing->fault = fields[FIELD_FAULT].number;
    if (listing->fault)
        return true;
    u32 line_count = fields[FIELD_TEXT].has_length ? read_text(listing, fields[FIELD_TEXT].bytes) : 0;
    return line_count > 0 && read_lines(listing, fields[FIELD_LINES].bytes, line_count) &&
           read_block_numbers(listing, fields[FIELD_BLOCK_NUMBERS].bytes);
}

bool cog_listing_read(struct cog_listing *listing, const void *bytes, size_t size)
{
    *listing = (struct cog_listing){0};
    if (size > 0 && read_fields(listing, (struct protobuf_span){bytes, (const u8 *)bytes + size}))
        return true;
    cog_listing_clear(listing);
    listing->fault = COG_TEXT_WAS_NOT_READ;
    return false;
}
