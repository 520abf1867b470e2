/* A method's text, and where in it each of its bytecodes comes from. */
#pragma once

#include "cog/code.h"
#include "util/array.h"
#include "util/buffer.h"

/* Why a method has no lines. History keeps these numbers: add only at the end. */
enum cog_listing_fault {
    COG_LISTED,
    COG_HAS_NO_SOURCE,
    COG_UNKNOWN_DIALECT,
    COG_FILE_IS_MISSING,
    COG_FILE_IS_DENIED,
    COG_FILE_IS_UNREADABLE,
    COG_FILE_IS_TOO_SHORT,
    COG_TEXT_IS_ANOTHER_METHODS,
    COG_TEXT_DOES_NOT_MATCH,
    COG_TEXT_WAS_NOT_READ, /* not yet, or the reader failed */
    COG_FILE_IS_COMPRESSED,
    COG_TEXT_IS_TOO_LARGE,
    COG_TEXT_DOES_NOT_DECODE,
    COG_TEXT_DOES_NOT_PARSE,
    COG_BYTECODES_DO_NOT_DECODE,
    COG_FILE_IS_NOT_REGULAR,
    COG_LISTING_FAULT_COUNT,
};

enum {
    COG_MAX_SOURCE_TEXT = 256 * 1024
};

/* From `spot` on, until the next of its block. */
struct cog_line {
    struct cog_spot spot;
    u32 line; /* 0 if it is not known */
};

/* With a fault, all else is empty. */
struct cog_listing {
    enum cog_listing_fault fault;
    char *text;                   /* UTF-8 with no control character but tabs, and \n between its lines */
    ARRAY(struct cog_line) lines; /* by block, and then by pc */
    ARRAY(u32) block_numbers;     /* for each block in the bytecodes' order, its number in the text */
};

void cog_listing_clear(struct cog_listing *listing);
size_t cog_listing_bytes(const struct cog_listing *listing);

/* 0 if it is not known. */
u32 cog_listing_line(const struct cog_listing *listing, struct cog_spot spot);
/* Without a text, blocks keep the order of the bytecodes, as they do in the text that an image decompiles. */
u32 cog_listing_block(const struct cog_listing *listing, u32 block);

/* A clause, as in "there are no lines because ...". NULL for COG_LISTED. */
const char *cog_listing_reason(enum cog_listing_fault fault);

/* As bytes, for the reader's reply and for history. Reading trusts nothing: if they are malformed it returns false, and
 * leaves COG_TEXT_WAS_NOT_READ. */
void cog_listing_write(const struct cog_listing *listing, struct buffer *bytes);
bool cog_listing_read(struct cog_listing *listing, const void *bytes, size_t size);
