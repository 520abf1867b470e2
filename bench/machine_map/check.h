/* Compares the maps of a real VM's jitted methods with what that VM says and does. */
#pragma once

#include "cog/map.h"
#include "tests/replay/tools/tracee.h"

struct jitted {
    u64 address; /* of its CogMethod */
    const struct cog_code *code;
    u32 part;
    u8 *machine;
    size_t size;
    struct cog_map *map;
};

struct tally {
    u64 checked, unknown, wrong;
};

struct findings {
    struct tally pc_data, blocks, selectors, instructions, receivers;
};

/* Counts one answer, and tells of the first few that are not right. */
void judge(struct tally *tally, const struct jitted *method, u32 offset, bool is_known, bool is_right,
           const char *what);

/* `pc_data` is what primitiveMethodPCData gave, with `false` after it. */
void check_entries(const struct tracee *tracee, const struct jitted *method, u64 pc_data, struct findings *findings);

/* Runs the VM for that many instructions of these methods. They are in the order of their addresses. */
void check_receivers(struct tracee *tracee, const struct jitted *methods, size_t count, u64 steps, struct tally *tally);
