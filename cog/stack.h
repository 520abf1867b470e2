/* What a walk yields: a header, then a run of items, the innermost frame first.
 *
 * An item names a slot of the name cache. If the slot was filled during this walk, a definition comes before it, with
 * the text. A reader keeps its own copy of the slots and applies everything in order, so a name is always the one that
 * was copied while its method was still there. Copies of methods and receivers' classes have caches that work the same
 * way. */
#pragma once

#include "cog/copy.h"

enum {
    COG_MAX_DEPTH = 1024,
    COG_MAX_TEXT = 512, /* bytes of a class name, a selector or a Process name */
    COG_ITEM_BYTES = 64 * 1024,
    /* Copies of methods and the names of receivers' classes have room of their own, so they never cut a stack short. A
     * walk begins no copy past the budget, and leaves the rest to later ones. */
    COG_COPY_BUDGET = 16 * 1024,
    COG_DETAIL_BYTES = COG_COPY_BUDGET + COG_MAX_COPY + COG_MAX_MACHINE_COPY + 8 * 1024,

    COG_NAME_SLOTS = 4096,
    COG_NAME_WAYS = 8,
    COG_CLASS_SLOTS = 2048,
    COG_COPY_SLOTS = 4096,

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
    COG_NAME_CLASS = 1 << 5,     /* it defines a receiver's class, and no slot of the name cache */
};

enum {
    COG_TEXT_SIZE_MASK = 2 * COG_MAX_TEXT - 1,
    COG_TEXT_WIDE = 1 << 14,
    COG_TEXT_CUT = 1 << 15,
};

/* How far an item's receiver can be believed. */
enum cog_receiver_proof {
    COG_RECEIVER_IS_SURE,
    COG_RECEIVER_IN_REGISTER, /* unless the machine code has put something else there by now */
    COG_RECEIVER_ON_STACK, /* a primitive may have put its result there, so only if it is of the method's own class */
};

enum {
    COG_CLASS_INDEX_MASK = 0x3FFFFF,
    COG_POSITION_SHIFT = 24,
    COG_POSITION_MASK = 0xF,
    COG_PROOF_SHIFT = 28,
};

struct cog_item {
    u16 name; /* its role and its slot */
    u16 offset;
    u32 detail; /* the receiver's class index or 0, an enum cog_position and an enum cog_receiver_proof */
};

/* The two texts follow, each padded to an even size. A PIC or a Process has only the second, and a class only the
 * first. Then come any copy of the method (cog/copy.h) and any of its CogMethod, and padding to a whole item. */
struct cog_definition {
    u16 name; /* COG_ITEM_DEFINES and the slot */
    u8 flags;
    u8 part;                  /* of the copy, which is the code that was named */
    u16 class_name, selector; /* sizes, with the COG_TEXT_ bits */
    u16 copy_size, machine_size;
    u32 copy;        /* 1 more than the slot of its copy, which is filled now if one follows; or 0 */
    u32 class_index; /* 0 if the class has none yet */
};

/* What a walker remembers of its definitions. Each word is a hash of what was defined, and until when that holds. */
struct cog_caches {
    u64 names[COG_NAME_SLOTS];
    u32 copies[COG_COPY_SLOTS], classes[COG_CLASS_SLOTS];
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
    u32 process_hash, item_bytes;
    u8 priority, end, flags, fp_register;
    u8 may_be_resumed; /* the innermost frame stands as a Process switch leaves that of the Process it resumes */
    u8 has_all_lines;  /* else only the innermost method and the blocks were copied, and have positions to be sure */
};
