/* All that the walker must be told about one running VM. cog/versions.c has where each version keeps these things. */
#pragma once

#include "cog/types.h"

/* The values that are read out of a VM. One that its version lacks reads as 0. */
enum cog_global {
    /* A walk reads these each time. */
    COG_STACK_PAGE,
    COG_FRAME_POINTER,
    COG_STACK_POINTER,
    COG_METHOD,
    COG_C_STACK_POINTER, /* where the C frames of the interpreter and the run-time begin */
    COG_SPECIAL_OBJECTS,
    COG_GC_PHASE,
    COG_GC_MODE,
    COG_TENURE_CRITERION, /* these three only where the mode does not last for a whole full collection */
    COG_COLLECTION_START,
    COG_COLLECTION_END,
    COG_SCAVENGES,
    COG_FULL_GCS,
    COG_PAGE_DIVORCES,
    COG_COMPACT_PASSES,
    COG_CODE_COMPACTIONS,

    /* These only once the Smalltalk thread is found in C code. Until then they may hold another VM's values. */
    COG_NEW_METHOD,
    COG_PRIMITIVE_FUNCTION,
    COG_COMPILER_BUFFER,
    COG_INSTRUCTION_POINTER,

    /* These are settled before Smalltalk starts, and are read seldom. Only from here on may one lie behind a pointer.
     */
    COG_CODE_BASE,
    COG_METHOD_ZONE_BASE,
    COG_CODE_LIMIT,
    COG_CLOSED_PIC_SIZE,
    COG_OPEN_PIC_SIZE,
    COG_NEW_SPACE_START,
    COG_OLD_SPACE_START,
    COG_PERM_START,
    COG_STACK_ZONE_START,
    COG_FIRST_PAGE_END,
    COG_PAGES, /* the records of the stack pages, which end the stack zone */
    COG_NIL,
    COG_HIDDEN_ROOTS,
    COG_CLASS_NAME_INDEX,
    COG_THIS_CLASS_INDEX,
    COG_METACLASS_SLOTS,
    COG_WALK_GLOBAL_COUNT,

    /* Only the daemon reads the rest. */
    COG_REENTRY_PC = COG_WALK_GLOBAL_COUNT,
    COG_TRAMPOLINES,
    COG_TRAMPOLINE_WORDS,
    COG_IMAGE_NAME,
    COG_VERSION,
    COG_SEGMENTS,
    COG_SEGMENT_COUNT,
    COG_FREE_OLD_BYTES,
    COG_PAST_START,
    COG_PAST_END,
    COG_EDEN_START,
    COG_EDEN_END,
    COG_PERM_END, /* of its objects */
    COG_PERM_LIMIT,
    COG_OLD_BYTES,
    COG_ALLOCATED_BYTES,
    COG_OLD_USE_AT_SCAVENGE,
    COG_SCAVENGE_US,
    COG_LAST_SCAVENGE_US,
    COG_FULL_GC_US,
    COG_CODE_COMPACTION_US,
    COG_GC_START_US,
    COG_GC_END_US,
    COG_EDEN_THRESHOLD,
    COG_REMEMBERED_SET, /* the old objects that may point to young ones */
    COG_REMEMBERED_COUNT,
    COG_PERM_REMEMBERED_SET, /* the same in perm space */
    COG_PERM_REMEMBERED_COUNT,
    COG_PROCESS_SWITCHES,
    COG_FIRST_MOBILE,
    COG_LAST_MOBILE,
    COG_FREE_LISTS,
    COG_GLOBAL_COUNT,
};

enum cog_global_group {
    COG_GROUP_LIVE,
    COG_GROUP_RUNTIME,
    COG_GROUP_FIXED,
    COG_GROUP_COUNT,
};

/* A group's globals run from its first to the next one's. */
COG_INLINE u32 cog_first_global(enum cog_global_group group)
{
    const u32 firsts[] = {COG_STACK_PAGE, COG_NEW_METHOD, COG_CODE_BASE, COG_WALK_GLOBAL_COUNT};
    return firsts[group];
}

/* The walker tells machine code from an object, and a young object from an old one, by comparing addresses. It takes
 * no address in the stack zone for an object. `global` holds the walk's globals. */
COG_INLINE bool cog_zones_are_in_order(const u64 *global)
{
    u64 young = global[COG_NEW_SPACE_START], old = global[COG_OLD_SPACE_START], perm = global[COG_PERM_START];
    u64 stack = global[COG_STACK_ZONE_START], stack_end = global[COG_PAGES];
    return global[COG_CODE_BASE] <= global[COG_METHOD_ZONE_BASE] &&
           global[COG_METHOD_ZONE_BASE] <= global[COG_CODE_LIMIT] && global[COG_CODE_LIMIT] <= young && young <= old &&
           old <= global[COG_NIL] && (!perm || old <= perm) && stack < global[COG_FIRST_PAGE_END] &&
           (stack_end <= global[COG_CODE_BASE] || stack >= global[COG_CODE_LIMIT]) &&
           (stack_end <= young || stack > global[COG_NIL]);
}

enum {
    COG_MAX_METHOD_HEADER = 64
};

/* The structures that differ between versions. Those that do not are in cog/layout.h. */
struct cog_layout {
    /* Offsets in a CogMethod. Without embedded blocks, `block_entry` is 0. */
    struct {
        u8 block_size, block_entry, object, header, selector, code;
    } method;
    /* Offsets from the frame pointer of an interpreter frame. `saved_pc` is where it keeps its pc while machine code
     * runs on top of it, and is 0 in a VM without machine code. */
    struct {
        s8 flags, context, receiver, saved_pc;
    } frame;
    /* A base frame's caller context takes the place of its caller's pc, and not the page's first word. */
    bool has_caller_in_base_frame;
    /* COG_C_STACK_POINTER is only near `interpret`, and stays where it is when a callback runs another. */
    bool has_loose_c_stack;
};

enum {
    COG_MAX_SPAN = 2048,
    COG_SPAN_BYTES = 4096,
    COG_MAX_FP_RANGES = 4096,
};

/* Neighbouring globals are read in one copy, to `at` in the walk's buffer. */
struct cog_span {
    u64 address;
    u16 size, at;
};

enum cog_place_kind {
    COG_PLACE_UNKNOWN,
    COG_PLACE_REGISTER,
    COG_PLACE_BESIDE_REGISTER, /* in memory, at the register plus the offset */
    COG_PLACE_BESIDE_CFA,      /* in memory, at the caller's stack pointer plus the offset */
    COG_PLACE_WRITTEN_OUT,     /* in its global */
};

/* Where a local variable of `interpret` is. */
struct cog_place {
    u8 kind, reg;
    s16 offset;
};

/* What the walker needs of the local variables of `interpret`. Their ranges share a table, in this order. */
enum cog_local {
    COG_LOCAL_FP,
    COG_NEXT_IP,    /* the address of the instruction that a jump, a send or a return has chosen */
    COG_RUNNING_IP, /* that of the instruction whose code is running */
    COG_LOCAL_COUNT,
};

/* From `start` bytes into `interpret` until the local's next range, `place` holds it plus `excess`. */
struct cog_fp_range {
    u32 start : 22, local : 2;
    s32 excess : 8;
    struct cog_place place;
};

struct cog_target {
    struct cog_span spans[COG_WALK_GLOBAL_COUNT]; /* a group's begin at the number of its first global */
    u32 span_counts[COG_GROUP_COUNT];
    struct {
        u16 at;
        u8 size;  /* 0 if the VM lacks it */
        u8 field; /* not 0 if what is read there points to a struct: 1 more than the global's offset in it */
    } globals[COG_WALK_GLOBAL_COUNT];
    struct cog_layout layout;
    u64 reentry_pc_address; /* of a word that is 0 until Smalltalk starts; or 0, if the stack pointer shows that */
    u64 interpret_start, interpret_end;
    struct cog_place usual_fp_place;
    u32 fp_range_count; /* of all locals */
    u16 range_ends[COG_LOCAL_COUNT];
    u32 process_name_slot; /* 0 until it is known */
};
