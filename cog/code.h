/* One version of a method: what is needed to tell its blocks and lines apart, long after it has gone. It is counted and
 * never changes, so any thread may hold one. Everything in it is as untrusted as the VM. */
#pragma once

#include "cog/copy.h"

#include <stddef.h>
#include <stdint.h>

/* For a pc or a block that was looked for and not found. */
#define COG_UNKNOWN UINT32_MAX

struct cog_literal {
    const char *symbol; /* clean text, or NULL */
    u32 part;           /* of a block's code, or 0. No two literals of a method name the same part. */
};

/* The method itself, or a CompiledBlock. */
struct cog_part {
    u64 header;
    u32 literal_count, size;
    u32 first_pc; /* of bytes[0], as the image counts: from 1, with the header and the literals */
    const struct cog_literal *literals;
    const u8 *bytes; /* the bytecodes, and then any trailer */
};

struct cog_code {
    u64 id;           /* a hash of the name and the copy, never 0. A user can make two alike, so keep users apart. */
    const char *name; /* Class>>selector, as a frame has it */
    const char *selector;
    const u8 *copy; /* with the name, all that another process needs to make the same again */
    u32 copy_size, part_count;
    const struct cog_part *parts; /* the method's comes first */
};

/* A place in a method. Blocks count from 1 in the order of the bytecodes, each before those within it; 0 is the
 * method's own body. `pc` is where an instruction begins, with its prefixes, in the part that holds that block. */
struct cog_spot {
    u32 block, pc;
};

/* NULL if the copy is malformed. */
struct cog_code *cog_code_new(const char *name, const char *selector, const u8 *copy, size_t size);
const struct cog_code *cog_code_hold(const struct cog_code *code);
void cog_code_release(const struct cog_code *code);

/* The memory that it holds. */
size_t cog_code_bytes(const struct cog_code *code);
