/* Unwinds a record's copy of the C stack, by the rules in .eh_frame. */
#pragma once

#include "daemon/symbolize/address_space.h"
#include "daemon/symbolize/functions.h"
#include "daemon/symbolize/ring_record.h"

enum {
    MAX_NATIVE_DEPTH = 1024
};

struct native_frame {
    struct binary *binary;
    const struct native_function *function;
    u64 address;       /* as linked; in a caller, within the call */
    u64 runtime_entry; /* where the function starts in the process */
};

enum unwind_end {
    UNWIND_WHOLE,
    UNWIND_GENERATED_CODE, /* in code that belongs to no file, and not to Cog's zone as far as that is known */
    UNWIND_FAILED,
    UNWIND_CUT, /* the rest of the stack was not copied */
};

struct native_stack {
    enum unwind_end end;
    u64 generated_pc; /* where the outermost frame returns into the code zone, or 0 */
    bool crossed_signal;
    struct registers interpreter_registers; /* in the innermost `interpret`, where there is one */
    u32 count;
    struct native_frame frames[MAX_NATIVE_DEPTH]; /* innermost first */
};

/* Returns false if unwinding stopped at a function for which a parser has yet to answer. The stack's `end` is then
 * UNWIND_FAILED. */
bool unwind(struct native_stack *stack, const struct ring_record *record, const struct address_space *space,
            struct function_finder *finder);
