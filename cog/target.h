/* All that the walker must be told about one running VM. The functions that the daemon looks for are in build.c. */
#pragma once

#include "cog/types.h"

/* The globals that each walk reads: name here, symbol, and whether a VM must have it. */
#define COG_WALK_GLOBALS(X)                                                                                            \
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
    X(STACK_PAGE, "stackPage", true)                                                                                   \
    X(FRAME_POINTER, "framePointer", true)                                                                             \
    X(STACK_POINTER, "stackPointer", true)                                                                             \
    X(INSTRUCTION_POINTER, "instructionPointer", true)                                                                 \
    X(METHOD, "method", true)                                                                                          \
    X(NEW_METHOD, "newMethod", true)                                                                                   \
    X(PRIMITIVE_FUNCTION, "primitiveFunctionPointer", false)                                                           \
    X(C_STACK_POINTER, "CStackPointer", true)                                                                          \
    X(COMPILER_BUFFER, "abstractOpcodes", false)                                                                       \
    X(NIL, "nilObj", true)                                                                                             \
    X(SPECIAL_OBJECTS, "specialObjectsOop", true)                                                                      \
    X(CLASS_NAME_INDEX, "classNameIndex", true)                                                                        \
    X(THIS_CLASS_INDEX, "thisClassIndex", true)                                                                        \
    X(METACLASS_SLOTS, "metaclassNumSlots", true)                                                                      \
    X(GC_PHASE, "gcPhaseInProgress", true)                                                                             \
    X(GC_MODE, "gcMode", true)                                                                                         \
    X(SCAVENGES, "statScavenges", true)                                                                                \
    X(FULL_GCS, "statFullGCs", true)                                                                                   \
    X(PAGE_DIVORCES, "statStackPageDivorce", false)                                                                    \
    X(COMPACT_PASSES, "statCompactPassCount", false)                                                                   \
    X(CODE_COMPACTIONS, "statCodeCompactionCount", true)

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
    struct cog_span spans[COG_WALK_GLOBAL_COUNT];
    struct {
        u16 at, size; /* size 0: the VM lacks it, and it reads as 0 */
    } globals[COG_WALK_GLOBAL_COUNT];
    u64 interpret_start, interpret_end;
    struct cog_place usual_fp_place;
    u32 span_count, fp_range_count;
    u32 process_name_slot; /* 0 until it is known */
};
