/* Makes a method's code from bytecodes, as if the walker had copied it. */
#pragma once

#include "cog/code.h"

#define BYTECODES(...) .bytes = (const u8[]){__VA_ARGS__}, .size = sizeof((const u8[]){__VA_ARGS__})

/* Each part has this many literals, so they all start at the same pc. */
enum {
    MADE_LITERALS = 4,
    FIRST = (MADE_LITERALS + 1) * 8 + 1
};

struct made_part {
    bool is_sista;
    const u8 *bytes;
    size_t size;
    struct cog_literal literals[MADE_LITERALS];
};

struct cog_code *make_code(const struct made_part *parts, size_t count);

#define MAKE_V3(...) make_code(&(struct made_part){BYTECODES(__VA_ARGS__), .literals = {{"a", 0}, {"b:", 0}}}, 1)
#define MAKE_SISTA(...)                                                                                                \
    make_code(&(struct made_part){.is_sista = true, BYTECODES(__VA_ARGS__), .literals = {{"a", 0}, {"b:", 0}}}, 1)
