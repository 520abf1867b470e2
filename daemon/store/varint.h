/* Unsigned LEB128 numbers, and a reader that cannot run past the end of its bytes. */
#pragma once

#include "util/buffer.h"

#include <stdbool.h>
#include <stdint.h>

static inline void put_byte(struct buffer *buffer, uint8_t byte)
{
    /* Several of these run for each sample, and mostly there is room. */
    if (buffer->size + 1 < buffer->capacity) {
        buffer->data[buffer->size++] = (char)byte;
        buffer->data[buffer->size] = '\0';
    } else {
        buffer_append(buffer, &byte, 1);
    }
}

static inline void put_varint(struct buffer *buffer, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        put_byte(buffer, number | 0x80);
    put_byte(buffer, number);
}

/* Zigzag: a small step back is as short as a small step forward. */
static inline void put_difference(struct buffer *buffer, uint64_t number, uint64_t previous)
{
    uint64_t difference = number - previous;
    put_varint(buffer, difference << 1 ^ -(difference >> 63));
}

/* Past its end a reader gives zeros and sets `failed`, so a caller may check once, after many reads. */
struct byte_reader {
    const uint8_t *next;
    size_t left;
    bool failed;
};

static inline uint8_t take_byte(struct byte_reader *reader)
{
    if (!reader->left) {
        reader->failed = true;
        return 0;
    }
    reader->left--;
    return *reader->next++;
}

static inline uint64_t take_varint(struct byte_reader *reader)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = take_byte(reader);
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    reader->failed = true;
    return 0;
}

static inline uint64_t take_difference(struct byte_reader *reader, uint64_t previous)
{
    uint64_t zigzag = take_varint(reader);
    return previous + (zigzag >> 1 ^ -(zigzag & 1));
}

static inline struct byte_reader take_bytes(struct byte_reader *reader, uint64_t size)
{
    if (size > reader->left) {
        reader->failed = true;
        size = 0;
    }
    struct byte_reader part = {.next = reader->next, .left = size};
    if (size) {
        reader->next += size;
        reader->left -= size;
    }
    return part;
}

static inline struct byte_reader reader_of(const struct buffer *buffer)
{
    return (struct byte_reader){.next = (const uint8_t *)buffer->data, .left = buffer->size};
}
