/* The versions of the VM, as data. A new one takes a row of `versions` in versions.c, and a row of `cog_sources` for
 * each global that it keeps elsewhere. */
#pragma once

#include "cog/followed.h"
#include "cog/target.h"

#include <stddef.h>

/* Symbols that are looked for in every file. */
enum cog_landmark {
    COG_INTERPRET,
    COG_PLUGIN_PROXY, /* exported by every Squeak VM, so it survives stripping */
    COG_COMPILER,     /* likewise, by every Cog */
    COG_PHARO_MAIN,   /* likewise, by Pharo's VM */
    COG_EMBEDDED_BLOCKS,
    COG_STACK_MEMORY,
    COG_FULL_GC,
    COG_COMPACT_CODE,
    COG_STAND_IN,
    COG_FIRST_COLLECTOR_STEP, /* one for each enum cog_collector_step */
    COG_LANDMARK_COUNT = COG_FIRST_COLLECTOR_STEP + COG_COLLECTOR_STEPS,
};

struct cog_version {
    const char *family;
    u32 landmarks; /* a bit for each that it has */
    u32 bit;       /* its own, in `struct cog_source` */
    const char *fp_variable;
    struct cog_layout layout;
};

enum cog_need {
    COG_FOR_STACKS,
    COG_FOR_HEAP,
    COG_FOR_FOLLOWING,
    COG_OPTIONAL,
};

/* Where some versions keep a global. */
struct cog_source {
    u32 versions;
    enum cog_global global;
    const char *symbol;
    enum cog_need need;
    u8 offset;
    bool is_field; /* the symbol is a pointer, and the offset counts from where it points */
};

enum {
    COG_MAX_SOURCES = 96
};

extern const char *const cog_landmark_symbols[COG_LANDMARK_COUNT];
extern const struct cog_source cog_sources[];
extern const size_t cog_source_count;

/* For a file with those landmarks, a bit for each. If they tell nothing, its family is empty. */
const struct cog_version *cog_version_find(u32 landmarks);
