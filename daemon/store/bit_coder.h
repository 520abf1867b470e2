/* Binary arithmetic coding, in which a choice that was foreseen takes a small fraction of a bit.
 *
 * Every function takes the value to write and returns it, or ignores that value and returns what it reads. So one piece
 * of code serves both directions, and they cannot drift apart. */
#pragma once

#include "daemon/store/varint.h"

struct bit_coder {
    struct buffer *out; /* NULL while reading */
    struct byte_reader *in;
    uint32_t low, high, window;
};

/* How likely a 1 is, as learned so far. Zeroed odds are even. */
struct odds {
    int16_t lean; /* the chance, in 65,536ths, less a half */
    uint16_t seen;
};

struct number_odds {
    struct odds is_longer[32], second_bit[33];
};

static inline struct bit_coder bit_coder_writing(struct buffer *out)
{
    return (struct bit_coder){.out = out, .high = UINT32_MAX};
}

static inline struct bit_coder bit_coder_reading(struct byte_reader *in)
{
    struct bit_coder coder = {.in = in, .high = UINT32_MAX};
    for (int i = 0; i < 4; i++)
        coder.window = coder.window << 8 | take_byte(in);
    return coder;
}

static inline void bit_coder_end_writing(struct bit_coder *coder)
{
    for (int shift = 24; shift >= 0; shift -= 8)
        put_byte(coder->out, coder->low >> shift);
}

/* `chance` is that of a 1, in 65,536ths. */
static inline bool code_bit_with(struct bit_coder *coder, uint16_t chance, bool bit)
{
    uint32_t middle = coder->low + (uint32_t)((uint64_t)(coder->high - coder->low) * chance >> 16);
    if (!coder->out)
        bit = coder->window <= middle;
    if (bit)
        coder->high = middle;
    else
        coder->low = middle + 1;
    while ((coder->low ^ coder->high) >> 24 == 0) {
        if (coder->out)
            put_byte(coder->out, coder->low >> 24);
        else
            coder->window = coder->window << 8 | take_byte(coder->in);
        coder->low <<= 8;
        coder->high = coder->high << 8 | 0xFF;
    }
    return bit;
}

static inline bool code_bit(struct bit_coder *coder, struct odds *odds, bool bit)
{
    const int half = 0x8000, surest = half - 8, slowest = 7;
    bit = code_bit_with(coder, half + odds->lean, bit);
    /* It learns fast at first, as a mean would. */
    int shift = 31 - __builtin_clz(odds->seen + 2u);
    odds->lean = (int16_t)(odds->lean + (((bit ? surest : -surest) - odds->lean) >> shift));
    odds->seen += shift < slowest;
    return bit;
}

static inline uint32_t code_even_bits(struct bit_coder *coder, int count, uint32_t bits)
{
    uint32_t coded = 0;
    while (count-- > 0)
        coded = coded << 1 | code_bit_with(coder, 0x8000, bits >> count & 1);
    return coded;
}

/* Its length in bits, in unary, and then the bits below the highest. */
static inline uint32_t code_number(struct bit_coder *coder, struct number_odds *odds, uint32_t number)
{
    int length = 0;
    while (length < 32 && code_bit(coder, &odds->is_longer[length], number >> length != 0))
        length++;
    if (length < 2)
        return length;
    uint32_t top = 2 + code_bit(coder, &odds->second_bit[length], number >> (length - 2) & 1);
    return top << (length - 2) | code_even_bits(coder, length - 2, number);
}

static inline uint32_t code_difference(struct bit_coder *coder, struct number_odds *odds, uint32_t number,
                                       uint32_t previous)
{
    uint32_t step = number - previous, zigzag = code_number(coder, odds, step << 1 ^ -(step >> 31));
    return previous + (zigzag >> 1 ^ -(zigzag & 1));
}
