/* All that the walker must be told about one running VM. The functions that the daemon looks for are in build.c. */
#pragma once

#include "cog/types.h"

/* The globals that a walk reads: name here, symbol, and whether a VM must have it. These are read each time. */
#define COG_LIVE_GLOBALS(X)                                                                                            \
    X(STACK_PAGE, "stackPage", true)                                                                                   \
    X(FRAME_POINTER, "framePointer", true)                                                                             \
    X(STACK_POINTER, "stackPointer", true)                                                                             \
    X(METHOD, "method", true)                                                                                          \
    X(C_STACK_POINTER, "CStackPointer", true)                                                                          \
    X(SPECIAL_OBJECTS, "specialObjectsOop", true)                                                                      \
    X(GC_PHASE, "gcPhaseInProgress", true)                                                                             \
    X(GC_MODE, "gcMode", true)                                                                                         \
    X(SCAVENGES, "statScavenges", true)                                                                                \
    X(FULL_GCS, "statFullGCs", true)                                                                                   \
    X(PAGE_DIVORCES, "statStackPageDivorce", false)                                                                    \
    X(COMPACT_PASSES, "statCompactPassCount", false)                                                                   \
    X(CODE_COMPACTIONS, "statCodeCompactionCount", true)

/* These only once the Smalltalk thread is found in C code. Until then they may hold another VM's values. */
#define COG_RUNTIME_GLOBALS(X)                                                                                         \
    X(NEW_METHOD, "newMethod", true)                                                                                   \
    X(PRIMITIVE_FUNCTION, "primitiveFunctionPointer", false)                                                           \
    X(COMPILER_BUFFER, "abstractOpcodes", false)

/* These are settled before Smalltalk starts, and are read seldom. */
#define COG_FIXED_GLOBALS(X)                                                                                           \
    X(CODE_BASE, "codeBase", true)                                                                                     \
    X(METHOD_ZONE_BASE, "methodZoneBase", true)                                                                        \
    X(CODE_LIMIT, "limitAddress", true)                                                                                \
    X(CLOSED_PIC_SIZE, "closedPICSize", false)                                                                         \
    X(OPEN_PIC_SIZE, "openPICSize", false)                                                                             \
    X(HEAP_BASE, "heapBase", true)                                                                                     \
    X(OLD_SPACE_START, "oldSpaceStart", true)                                                                          \
    X(STACK_BASE_PLUS_1, "stackBasePlus1", true)                                                                       \
    X(PAGES, "pages", true)                                                                                            \
    X(BYTES_PER_PAGE, "bytesPerPage", true)                                                                            \
    X(NIL, "nilObj", true)                                                                                             \
    X(CLASS_NAME_INDEX, "classNameIndex", true)                                                                        \
    X(THIS_CLASS_INDEX, "thisClassIndex", true)                                                                        \
    X(METACLASS_SLOTS, "metaclassNumSlots", true)

#define COG_WALK_GLOBALS(X) COG_LIVE_GLOBALS(X) COG_RUNTIME_GLOBALS(X) COG_FIXED_GLOBALS(X)

/* Those that only the daemon reads. */
#define COG_OTHER_GLOBALS(X)                                                                                           \
    X(TRAMPOLINES, "trampolineAddresses", false)                                                                       \
    X(TRAMPOLINE_WORDS, "trampolineTableIndex", false)                                                                 \
    X(IMAGE_NAME, "imageName", false)                                                                                  \
    X(VERSION, "interpreterVersion", false)                                                                            \
    X(SEGMENTS, "segments", false)                                                                                     \
    X(SEGMENT_COUNT, "numSegments", false)                                                                             \
    X(FREE_OLD_BYTES, "totalFreeOldSpace", false)                                                                      \
    X(PAST_START, "pastSpace", false)                                                                                  \
    X(PAST_END, "pastSpaceStart", false)                                                                               \
    X(EDEN_START, "eden", false)                                                                                       \
    X(EDEN_END, "freeStart", false)                                                                                    \
    X(OLD_BYTES, "totalHeapSizeIncludingBridges", false)                                                               \
    X(ALLOCATED_BYTES, "statAllocatedBytes", false)                                                                    \
    X(OLD_USE_AT_SCAVENGE, "oldSpaceUsePriorToScavenge", false)                                                        \
    X(SCAVENGE_US, "statScavengeGCUsecs", false)                                                                       \
    X(LAST_SCAVENGE_US, "statSGCDeltaUsecs", false)                                                                    \
    X(FULL_GC_US, "statFullGCUsecs", false)                                                                            \
    X(CODE_COMPACTION_US, "statCodeCompactionUsecs", false)                                                            \
    X(GC_START_US, "gcStartUsecs", false)                                                                              \
    X(GC_END_US, "statGCEndUsecs", false)                                                                              \
    X(EDEN_THRESHOLD, "scavengeThreshold", false)                                                                      \
    X(HIDDEN_ROOTS, "hiddenRootsObj", false)                                                                           \
    X(PROCESS_SWITCHES, "statProcessSwitch", false)

#define COG_GLOBAL_ENUMERATOR(name, symbol, required) COG_##name,
enum cog_global {
    COG_WALK_GLOBALS(COG_GLOBAL_ENUMERATOR) COG_WALK_GLOBAL_COUNT,
    COG_BEFORE_OTHER_GLOBALS = COG_WALK_GLOBAL_COUNT - 1,
    COG_OTHER_GLOBALS(COG_GLOBAL_ENUMERATOR) COG_GLOBAL_COUNT,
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
#define COG_GLOBAL_BYTE(name, symbol, required) 0,
    enum {
        LIVE = sizeof((char[]){COG_LIVE_GLOBALS(COG_GLOBAL_BYTE)}),
        RUNTIME = sizeof((char[]){COG_RUNTIME_GLOBALS(COG_GLOBAL_BYTE)}),
    };
    const u32 firsts[] = {0, LIVE, LIVE + RUNTIME, COG_WALK_GLOBAL_COUNT};
    return firsts[group];
}

enum {
    COG_MAX_SPAN = 2048,
    COG_SPAN_BYTES = 4096,
    COG_MAX_FP_RANGES = 2048,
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
};

/* Where a local variable of `interpret` is. */
struct cog_place {
    u8 kind, reg;
    s16 offset;
};

/* From `start` bytes into `interpret` until the next range, `localFP` is at `place`. */
struct cog_fp_range {
    u32 start;
    struct cog_place place;
};

struct cog_target {
    struct cog_span spans[COG_WALK_GLOBAL_COUNT]; /* a group's begin at the number of its first global */
    u32 span_counts[COG_GROUP_COUNT];
    struct {
        u64 mask; /* of its bytes in the word at `at`; 0 if the VM lacks it */
        u16 at;
    } globals[COG_WALK_GLOBAL_COUNT];
    u64 interpret_start, interpret_end;
    struct cog_place usual_fp_place;
    u32 fp_range_count;
    u32 process_name_slot; /* 0 until it is known */
};
