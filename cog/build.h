/* What one VM executable's symbols and DWARF say. It is plain data: an unprivileged process makes it from an untrusted
 * file, so cog_build_sanitize() must see it before anything else does. Addresses are as linked. */
#pragma once

#include "cog/target.h"

#include <stddef.h>

struct cog_symbol {
    u64 address, size;
};

enum cog_landmark {
    COG_INTERPRET,
    COG_PLUGIN_PROXY, /* exported by every Squeak VM, so it survives stripping */
    COG_COMPILER,     /* likewise, by every Cog */
    COG_FULL_GC,
    COG_COMPACT_CODE,
    COG_STAND_IN,
    COG_LANDMARK_COUNT,
};

struct cog_build {
    struct cog_symbol globals[COG_GLOBAL_COUNT], landmarks[COG_LANDMARK_COUNT];
    u32 fp_range_count;
    struct cog_fp_range fp_ranges[COG_MAX_FP_RANGES]; /* ascending; the first starts at 0 */
};

#define COG_INTERPRETER_FP_VARIABLE "localFP"

/* Offer every defined symbol of the file, and of its debug file. */
void cog_build_note_symbol(struct cog_build *build, const char *name, struct cog_symbol symbol);
void cog_build_sanitize(struct cog_build *build);

const char *cog_global_symbol(enum cog_global global);

bool cog_build_is_vm(const struct cog_build *build);

/* Whether its Smalltalk frames can be walked. If not, `reason` gets the cause and the cure. */
bool cog_build_can_walk(const struct cog_build *build, char *reason, size_t reason_size);

/* For a process that has loaded it `bias` bytes from where it was linked. */
void cog_build_target(const struct cog_build *build, u64 bias, struct cog_target *target);
