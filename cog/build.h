/* What one VM executable's symbols and DWARF say. It is plain data: an unprivileged process makes it from an untrusted
 * file, so cog_build_settle() must see it before anything else does. Addresses are as linked. */
#pragma once

#include "cog/versions.h"

struct cog_symbol {
    u64 address, size;
};

/* Where a global is in this build. The address is 0 if it has none. */
struct cog_location {
    u64 address, size;
    u8 field; /* if the address is that of a pointer to a struct, the global's offset in it */
    bool is_field;
};

struct cog_build {
    struct cog_symbol sources[COG_MAX_SOURCES], landmarks[COG_LANDMARK_COUNT];
    u32 fp_range_count;
    struct cog_fp_range fp_ranges[COG_MAX_FP_RANGES]; /* each local's ascend, from 0 */
    struct cog_place stored_fp_place;                 /* where the machine code suggests that it mostly is */

    /* cog_build_settle() makes these from the symbols. */
    const struct cog_version *version;
    struct cog_location globals[COG_GLOBAL_COUNT];
};

#define COG_USE_KNOWN_VM "use a 64-bit Spur VM: OpenSmalltalk's Cog or Stack VM, or Pharo's v9 or v10.0.5 to v12"

/* Offer every defined symbol of the file, and of its debug file, and then settle it. */
void cog_build_note_symbol(struct cog_build *build, const char *name, struct cog_symbol symbol);
void cog_build_settle(struct cog_build *build);

bool cog_build_is_vm(const struct cog_build *build);

/* A symbol that its version should have for that need, or NULL. */
const char *cog_build_missing_symbol(const struct cog_build *build, enum cog_need need);

/* Whether its Smalltalk frames can be walked. If not, `reason` gets the cause and the cure. */
bool cog_build_can_walk(const struct cog_build *build, char *reason, size_t reason_size);

/* For a process that has loaded it `bias` bytes from where it was linked. */
void cog_build_target(const struct cog_build *build, u64 bias, struct cog_target *target);
