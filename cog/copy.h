/* A copy of a method, as the walker makes it while the method is still there. It holds no addresses.
 *
 * It is a run of parts: the method, and then each CompiledBlock within it, in no particular order. A part is a
 * `struct cog_copied_part`; the bytes after its literals, padded to an even size; and a 16-bit word for each literal.
 * A Symbol's word is followed by its text, padded likewise. */
#pragma once

#include "cog/types.h"

enum {
    COG_MAX_PARTS = 128,
    COG_MAX_COPY = 16 * 1024,
    COG_MAX_MACHINE_COPY = 24 * 1024,
};

struct __attribute__((packed, aligned(2))) cog_copied_part {
    u64 header; /* the method's header word, a SmallInteger */
    u16 size;   /* of its bytecodes and its trailer */
};

/* A word with neither bit is any other literal. A Symbol is a text of the same class as the method's selector, or any
 * text if either is wide. */
enum {
    COG_COPIED_SYMBOL = 1 << 12, /* the rest is its size, with the COG_TEXT_ bits */
    COG_COPIED_BLOCK = 1 << 13,  /* a CompiledBlock, or a ready-made closure of one; the rest is its part */
};
