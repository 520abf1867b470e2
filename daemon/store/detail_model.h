/* Codes the details of a segment's stacks, once the stacks themselves are known.
 *
 * Most frames have only ever had one receiver, and most of the rest get theirs from their caller. So a detail is
 * predicted from those that the same frame had between the same neighbours. The encoder and the decoder each build the
 * same model as they go, so all that it does is part of the format. */
#pragma once

#include "daemon/store/bit_coder.h"

enum {
    UNKNOWN_BLOCK = 0xFFFF,
    MAX_DETAIL_ID = 0xFFFFFF,
};

/* All that a Smalltalk frame has beyond its name, but for a pc. */
struct face {
    uint32_t receiver; /* the id of a class, or 0 for the method's own */
    uint32_t block;    /* or UNKNOWN_BLOCK */
    uint32_t method;   /* its number in the segment, if the block is known */
};

/* Where the innermost Smalltalk frame is. */
struct spot {
    uint32_t method, pc;
};

static inline uint64_t face_word(struct face face)
{
    return (uint64_t)face.receiver << 40 | (uint64_t)face.method << 16 | face.block;
}

static inline uint64_t spot_word(struct spot spot)
{
    return (uint64_t)spot.method << 32 | spot.pc;
}

struct detailed_level {
    uint32_t frame;
    bool is_smalltalk;
    struct face face; /* zero in other frames */
};

struct detailed_stack {
    struct detailed_level *levels; /* the root first */
    uint32_t depth;
    uint32_t shared; /* levels whose frames are those of the previous stack */
    uint32_t same;   /* of those, the ones whose faces are too */
    struct spot spot;
};

struct detail_model;

struct detail_model *detail_model_new(void);
void detail_model_free(struct detail_model *model);
size_t detail_model_memory(const struct detail_model *model);

/* Writes or reads `same`, the faces from there on, and the spot. Frames must be below `frame_count`. */
void detail_model_code(struct detail_model *model, struct bit_coder *coder, struct detailed_stack *stack,
                       uint32_t frame_count);

/* The level of the innermost Smalltalk frame, or the depth if there is none. */
static inline uint32_t detailed_stack_innermost(const struct detailed_stack *stack)
{
    for (uint32_t level = stack->depth; level > 0; level--) {
        if (stack->levels[level - 1].is_smalltalk)
            return level - 1;
    }
    return stack->depth;
}
