/* Follows the instruction pointer through the machine code of `interpret`.
 *
 * DWARF does not serve for this: it has no place for the variable in a third of the code, and cannot say that the
 * pointer has been moved on early, or stands one byte before the target of a jump. */
#pragma once

#include "cog/build.h"

enum {
    MAX_INTERPRETER_BYTES = 1 << 18
};

struct interpreter_code {
    const u8 *bytes;
    u32 size;
    u64 address;
    u64 global;          /* the address of `instructionPointer` */
    const u64 *handlers; /* where the code of each bytecode begins. Addresses outside the function are ignored. */
    size_t handler_count;
};

/* Adds the ranges of COG_RUNNING_IP and COG_NEXT_IP, or none if it does not understand the code. */
void flow_add_ip_ranges(const struct interpreter_code *code, struct cog_build *build);
