/* A CogMethod, taken apart: the entries of its map, a section for it and for each embedded block, and its instructions.
 * All offsets count from its start. */
#pragma once

#include "cog/target.h"
#include "cog/x86_64_code.h"
#include "util/array.h"

/* Where the code of a mapped bytecode ends. For a send, that is the return address. */
struct machine_entry {
    u16 offset;
    bool is_send;
};

struct machine_section {
    u16 start, end;                           /* `start` is after the header */
    u16 body;                                 /* where the frame is built and the stack checked, or 0 without a frame */
    u16 start_pc;                             /* of an embedded block, as the image counts, or 0 */
    u32 first_entry, entry_count;             /* those after `body` */
    u32 first_instruction, instruction_count; /* none, unless all could be decoded */
};

struct machine_method {
    size_t size;
    ARRAY(struct machine_entry) entries;
    ARRAY(struct machine_section) sections; /* the method's comes first; none if it is malformed */
    ARRAY(struct machine_instruction) instructions;
    u16 *numbers; /* for each offset, one more than the index of the instruction that starts there, or 0 */
};

struct machine_method machine_method_read(const u8 *bytes, size_t size, const struct cog_layout *layout);
void machine_method_clear(struct machine_method *method);

/* NULL if none starts there. `offset` is at most the method's size. */
static inline const struct machine_instruction *machine_instruction_at(const struct machine_method *method, u32 offset)
{
    return method->numbers[offset] ? &method->instructions.items[method->numbers[offset] - 1] : NULL;
}
