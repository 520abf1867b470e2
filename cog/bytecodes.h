/* Decodes the two sets of bytecodes: V3 with closures, and SistaV1. Nothing here reads outside a part. */
#pragma once

#include "cog/code.h"
#include "util/array.h"

enum cog_operation {
    COG_DO_NOTHING,
    COG_PUSH,
    COG_STORE, /* and pop, if `pops` */
    COG_POP,
    COG_DUPLICATE,
    COG_SEND,
    COG_JUMP,
    COG_JUMP_IF_TRUE,
    COG_JUMP_IF_FALSE,
    COG_RETURN,            /* from the method, also where a block does it */
    COG_RETURN_FROM_BLOCK, /* to the block's caller */
    COG_MAKE_ARRAY,        /* of `index` slots, which are filled from the stack if `pops` */
    COG_MAKE_EMBEDDED_BLOCK,
    COG_MAKE_FULL_BLOCK,
    COG_CALL_PRIMITIVE,
};

/* What is pushed, stored into or returned. */
enum cog_operand {
    COG_TOP_OF_STACK, /* or nothing */
    COG_SELF,
    COG_NIL_VALUE,
    COG_CONSTANT, /* true, false, or a number or a Character that needs no literal */
    COG_THIS_CONTEXT,
    COG_INSTANCE_VARIABLE,
    COG_TEMPORARY,
    COG_SHARED_TEMPORARY, /* one that lies in an Array, since a block writes it or outlives a write */
    COG_LITERAL,
    COG_LITERAL_VARIABLE,
};

struct cog_instruction {
    u32 pc, next_pc; /* its extent, with its prefixes and without an embedded block's body */
    enum cog_operation operation;
    enum cog_operand operand;
    u32 index;          /* of the variable, the literal, the special selector or the primitive */
    u32 target;         /* where a jump goes, or where the body of an embedded block ends; it starts at `next_pc` */
    u32 argument_count; /* of a send or an embedded block */
    u32 pops;           /* how many values it takes off the stack */
    u32 part;           /* of the full, clean or constant block that it makes or pushes, or 0 */
    const char *symbol; /* a send's selector, or a pushed Symbol. NULL if the copy has no text for it. */
    u8 opcode;          /* after the prefixes */
    bool is_super, is_special;
};

bool cog_part_is_sista(const struct cog_part *part);

/* False if there is no such instruction, or if it, its literal or its target is not in the part. */
bool cog_decode(const struct cog_part *part, u32 pc, struct cog_instruction *instruction);

/* The pc after the last instruction, where any trailer starts. All before it decode, one after the other. 0 if the
 * bytecodes are malformed. A method that the VM answers by itself, such as `^x`, ends after its primitive. */
u32 cog_part_end(const struct cog_part *part);

/* A block, or the method's own body. An embedded block's range lies within that of its outer one. */
struct cog_block {
    u32 part, start_pc, end_pc;
    u32 outer, made_at; /* the block, and the pc there, that makes or pushes it */
    u32 argument_count;
    bool is_embedded;
};

/* Indexed by the numbers of `struct cog_spot`, so the body comes first. */
struct cog_blocks {
    struct cog_block *items;
    size_t count, capacity;
};

/* Empty if any part is malformed. Free it with ARRAY_FREE. */
struct cog_blocks cog_list_blocks(const struct cog_code *code);
