/* The wire format of Protocol Buffers. */
#pragma once

#include "util/buffer.h"

#include <stdbool.h>
#include <stdint.h>

#define PROTOBUF_VARINT_SIZE 10

/* Returns the number of bytes that it used. */
static inline size_t protobuf_encode_varint(uint8_t bytes[static PROTOBUF_VARINT_SIZE], uint64_t value)
{
    size_t size = 0;
    for (; value >= 0x80; value >>= 7)
        bytes[size++] = (uint8_t)value | 0x80;
    bytes[size] = (uint8_t)value;
    return size + 1;
}

void protobuf_add_varint(struct buffer *message, uint64_t value);
/* Zero is the default, and is left out. */
void protobuf_add_number(struct buffer *message, unsigned field, uint64_t value);
void protobuf_add_bytes(struct buffer *message, unsigned field, const void *bytes, size_t size);
/* Also empties `inner`, for the next one. */
void protobuf_move_message(struct buffer *message, unsigned field, struct buffer *inner);

/* Bytes yet to be read. A read that fails leaves `at` where the damage is. */
struct protobuf_span {
    const uint8_t *at, *end;
};

struct protobuf_field {
    uint64_t id;
    uint64_t number; /* of a varint; otherwise 0 */
    bool has_length;
    struct protobuf_span bytes; /* of the value, so that a repeated number reads alike packed or not */
};

bool protobuf_read_varint(struct protobuf_span *span, uint64_t *value);

/* Returns false at the end and at damage; only at the end is the span then empty. */
bool protobuf_read_field(struct protobuf_span *span, struct protobuf_field *field);
