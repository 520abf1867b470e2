#include "util/protobuf.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED_64 = 1,
    WIRE_LENGTH = 2,
    WIRE_FIXED_32 = 5,
    WIRE_TYPE_BITS = 3,
};

void protobuf_add_varint(struct buffer *message, uint64_t value)
{
    uint8_t bytes[PROTOBUF_VARINT_SIZE];
    buffer_append(message, bytes, protobuf_encode_varint(bytes, value));
}

void protobuf_add_number(struct buffer *message, unsigned field, uint64_t value)
{
    if (value == 0)
        return;
    protobuf_add_varint(message, field << WIRE_TYPE_BITS | WIRE_VARINT);
    protobuf_add_varint(message, value);
}

void protobuf_add_bytes(struct buffer *message, unsigned field, const void *bytes, size_t size)
{
    protobuf_add_varint(message, field << WIRE_TYPE_BITS | WIRE_LENGTH);
    protobuf_add_varint(message, size);
    if (size > 0)
        buffer_append(message, bytes, size);
}

void protobuf_move_message(struct buffer *message, unsigned field, struct buffer *inner)
{
    protobuf_add_bytes(message, field, inner->data, inner->size);
    inner->size = 0;
}

bool protobuf_read_varint(struct protobuf_span *span, uint64_t *value)
{
    const uint8_t *at = span->at;
    *value = 0;
    for (unsigned shift = 0; at < span->end && shift < 64; shift += 7) {
        *value |= (uint64_t)(*at & 0x7F) << shift;
        if (*at++ < 0x80) {
            span->at = at;
            return true;
        }
    }
    return false;
}

bool protobuf_read_field(struct protobuf_span *span, struct protobuf_field *field)
{
    struct protobuf_span rest = *span;
    uint64_t tag, size = 0;
    if (!protobuf_read_varint(&rest, &tag) || tag >> WIRE_TYPE_BITS == 0)
        return false;
    *field = (struct protobuf_field){.id = tag >> WIRE_TYPE_BITS, .bytes.at = rest.at};
    switch (tag & ((1 << WIRE_TYPE_BITS) - 1)) {
    case WIRE_VARINT:
        if (!protobuf_read_varint(&rest, &field->number))
            return false;
        break;
    case WIRE_LENGTH:
        if (!protobuf_read_varint(&rest, &size))
            return false;
        field->has_length = true;
        field->bytes.at = rest.at;
        break;
    case WIRE_FIXED_64:
        size = 8;
        break;
    case WIRE_FIXED_32:
        size = 4;
        break;
    default:
        return false;
    }
    if (size > (size_t)(rest.end - rest.at))
        return false;
    span->at = field->bytes.end = rest.at + size;
    return true;
}
