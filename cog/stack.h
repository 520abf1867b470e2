/* What a walk yields: a header, then a run of 16-bit items, the innermost frame first.
 *
 * An item names a slot of the name cache. If the slot was filled during this walk, the item has COG_ITEM_DEFINES set
 * and the text follows it. A reader keeps its own copy of the slots and applies every item in order, so a name is
 * always the one that was copied while its method was still there. */
#pragma once

#include "cog/types.h"

enum {
    COG_MAX_DEPTH = 1024,
    COG_MAX_TEXT = 512, /* bytes of a class name, a selector or a Process name */
    COG_ITEM_BYTES = 48 * 1024,

    COG_NAME_SLOTS = 4096,
    COG_NAME_WAYS = 8,

    COG_ITEM_ROLE_SHIFT = 12,
    COG_ITEM_DEFINES = 1 << 15,
};

/* A leaf is a method that may be running without a frame. The kernel cannot tell which of them is, because that takes
 * the C stack unwound, so it offers each and the daemon chooses. */
enum cog_role {
    COG_ROLE_FRAME,
    COG_ROLE_BLOCK, /* a block embedded in the named method */
    COG_ROLE_UNNAMED,
    COG_ROLE_PROCESS,
    COG_ROLE_ENTRY_LEAF,      /* its machine code called C, if the C stack returns to `entry_pc` */
    COG_ROLE_NEW_METHOD_LEAF, /* `newMethod`, if its primitive is on the C stack */
    COG_ROLE_CALLER_LEAF,     /* it called a trampoline, if the C stack returns into one */
    COG_ROLE_CALLER_BLOCK_LEAF,
};

/* What a frame's offset means. A machine offset counts from the start of the CogMethod, or of an embedded block's home.
 * A bytecode offset is a pc as the image counts it. */
enum cog_position {
    COG_AT_UNKNOWN,
    COG_AT_START,         /* it runs its primitive, or has just been entered; there is no offset */
    COG_AT_MACHINE_PC,    /* the processor is there */
    COG_AT_MACHINE_CALL,  /* a call returns there */
    COG_IN_MACHINE_BLOCK, /* only its embedded block is known, whose header is there */
    COG_AT_BYTECODE,      /* some byte of the instruction that is being interpreted */
    COG_AFTER_BYTECODE, /* where it will go on, as in a context: after a send, or at the start of its method or block */
    COG_IN_BYTECODE_BLOCK, /* only its embedded block is known, which starts there */
};

enum cog_name_flag {
    COG_NAME_CLASS_SIDE = 1 << 0,
    COG_NAME_BLOCK = 1 << 1,
    COG_NAME_PIC = 1 << 2,
    COG_NAME_PROCESS = 1 << 3,
    COG_NAME_ANONYMOUS = 1 << 4, /* the class has no name, and the one given is that of its own class */
};

enum {
    COG_TEXT_SIZE_MASK = 2 * COG_MAX_TEXT - 1,
    COG_TEXT_WIDE = 1 << 14,
    COG_TEXT_CUT = 1 << 15,
};

/* The two texts follow, each padded to an even size. A PIC or a Process has only the second. */
struct cog_definition {
    u16 item, flags;
    u16 class_name, selector; /* sizes, with the COG_TEXT_ bits */
};

/* Why the walk ended. All from COG_END_FIRST_INCOMPLETE on leave the stack incomplete. */
enum cog_end {
    COG_END_NO_SMALLTALK, /* another thread, start-up, or exit */
    COG_END_COMPLETE,
    COG_END_TRUNCATED,
    COG_END_ANCHORED, /* methods are moving; the stack is the one that was walked before they began to */
    COG_END_UNREADABLE,
    COG_END_FIRST_INCOMPLETE = COG_END_UNREADABLE,
    COG_END_UNSETTLED,
    COG_END_BAD_FRAME,
    COG_END_BAD_CONTEXT,
    COG_END_RETURNED,
    COG_END_HEAP_COMPACTION,
    COG_END_ZONES_OUT_OF_ORDER,
    COG_END_COUNT,
};

enum cog_stack_flag {
    COG_TOP_INTERPRETED = 1 << 0,
    COG_IN_SIGNAL = 1 << 1,
    COG_IN_FAST_PRIMITIVE = 1 << 2,
    COG_FP_FROM_INTERPRETER = 1 << 3, /* holds only if `interpret` is on the C stack */
    COG_IN_SCAVENGE = 1 << 4,
    COG_IN_FULL_GC = 1 << 5,
    COG_IN_CODE_COMPACTION = 1 << 6, /* only an anchor shows this */
    COG_IN_PRIMITIVE = 1 << 7,       /* `interpret` has called that of `newMethod`, if it stands at `call_pc` */
};

struct cog_stack {
    u64 code_start, method_zone_start, code_end;
    u64 native_end; /* the C frames that belong to this sample lie below; 0 if all do */
    u64 entry_pc, primitive_function;
    u64 saved_fp; /* if not 0, the walk took this for what `interpret` holds in `fp_register` */
    u64 call_pc;  /* if not 0, the walk took this for where the innermost `interpret` stands */
    u32 process_hash;
    u16 item_bytes;
    u8 priority, end, flags, fp_register;
    u8 may_be_resumed; /* the innermost frame stands as a Process switch leaves that of the Process it resumes */
};
