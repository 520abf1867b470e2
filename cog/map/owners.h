/* Finds the bytecode that each byte of a CogMethod was made for. */
#pragma once

#include "cog/bytecodes.h"
#include "cog/map/machine.h"

/* A `struct cog_spot` in half the room. */
struct short_spot {
    u16 block, offset; /* from the part's first pc */
};

enum {
    SHORT_UNKNOWN = UINT16_MAX
};

static inline bool short_spots_are_equal(struct short_spot a, struct short_spot b)
{
    return a.block == b.block && a.offset == b.offset;
}

/* One part of a method, and the numbers of its blocks. */
struct mapped_part {
    const struct cog_part *part;
    const struct cog_blocks *blocks;
    u32 block;             /* its own */
    const bool *is_target; /* for each of its bytes, and the one after: whether a jump goes there */
};

/* Returns a spot for each byte, which the caller frees. That of an instruction's first byte is the one to blame for a
 * sample there, and that of its last the one that a call belongs to. */
struct short_spot *find_owners(const struct machine_method *method, const struct mapped_part *part);
