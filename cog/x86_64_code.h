/* Decodes the instructions that Cog's JIT writes, as far as a method's map needs them. */
#pragma once

#include "cog/types.h"

#include <stddef.h>

enum machine_flow {
    MACHINE_GOES_ON,
    MACHINE_CALLS,
    MACHINE_BRANCHES, /* to its target, or on */
    MACHINE_JUMPS,
    MACHINE_RETURNS,
    MACHINE_STOPS, /* a trap, or a jump through a register */
};

enum machine_store {
    MACHINE_STORES_NOTHING, /* that Smalltalk code can see */
    MACHINE_STORES_IN_FRAME,
    MACHINE_STORES_IN_OBJECT,
};

/* What it does to the register in which Cog passes receivers and results. */
enum machine_receiver {
    MACHINE_KEEPS_RECEIVER,
    MACHINE_OVERWRITES_RECEIVER,
    MACHINE_LOADS_FRAMES_RECEIVER,
    MACHINE_LOADS_CONTEXTS_RECEIVER, /* from the slot where a context has it, of whatever object */
    MACHINE_COPIES_FIRST_ARGUMENT,   /* from the register for that */
};

struct machine_instruction {
    u16 start, end;
    u16 target; /* of a branch or a jump, or 0 if that is outside the method */
    u8 flow, store, receiver;
    bool does_nothing;
};

/* Decodes the one at `start` of a method's `size` bytes, which are under 64 KiB. False if it is unknown or cut short.
 */
bool machine_decode(const u8 *method, size_t size, size_t start, struct machine_instruction *instruction);

static inline bool machine_may_go_on(const struct machine_instruction *instruction)
{
    return instruction->flow <= MACHINE_BRANCHES;
}
