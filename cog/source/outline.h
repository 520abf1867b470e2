/* A method's instructions, and among them its landmarks: those that the text accounts for one by one. */
#pragma once

#include "cog/bytecodes.h"
#include "cog/source/listing.h"

enum cog_landmark {
    COG_NO_LANDMARK,
    COG_LANDMARK_PRIMITIVE,
    COG_LANDMARK_SEND,
    COG_LANDMARK_STORE,
    COG_LANDMARK_BRANCH, /* a conditional jump */
    COG_LANDMARK_LOOP,   /* a jump backwards */
    COG_LANDMARK_ARRAY,
    COG_LANDMARK_RETURN,
    COG_LANDMARK_BLOCK, /* it makes a block, whose landmarks come next */
    COG_LANDMARK_BLOCK_RETURN,
    COG_LANDMARK_END, /* of a block or of the method; this is no instruction */
};

struct cog_entry {
    struct cog_instruction instruction;
    enum cog_landmark landmark;
    u32 block;            /* that it is in */
    u32 made_block;       /* 0 if it makes none */
    u32 target;           /* the entry that it jumps to, or the first of the block that it makes */
    u32 landmarks_before; /* in the order of `landmarks` */
    u32 line;             /* the matcher gives a landmark its line */
};

struct cog_outline {
    ARRAY(struct cog_entry) entries; /* by block, and then by pc */
    ARRAY(u32) landmarks;            /* entries, with those of each block where it is made */
    u32 block_count;                 /* without the method's body */
};

/* Clear it also after a fault. */
enum cog_listing_fault cog_outline_make(const struct cog_code *code, struct cog_outline *outline);
void cog_outline_clear(struct cog_outline *outline);
