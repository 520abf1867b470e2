#include "cog/versions.h"

#include "util/memory.h"

const char *const cog_landmark_symbols[COG_LANDMARK_COUNT] = {
    [COG_INTERPRET] = "interpret",
    [COG_PLUGIN_PROXY] = "sqGetInterpreterProxy",
    [COG_COMPILER] = "cogselector",
    [COG_PHARO_MAIN] = "vm_main_with_parameters",
    [COG_EMBEDDED_BLOCKS] = "blockStarts",
    [COG_STACK_MEMORY] = "stackMemory",
    [COG_FULL_GC] = "fullGC",
    [COG_COMPACT_CODE] = "compactCogCompiledCode",
    [COG_STAND_IN] = "stSpyStandIn",
    [COG_FIRST_COLLECTOR_STEP + COG_BEFORE_SCAVENGE] = "doScavenge",
    [COG_FIRST_COLLECTOR_STEP + COG_BEFORE_COMPACTION] = "compact",
    [COG_FIRST_COLLECTOR_STEP + COG_BEFORE_MOVING] = "updatePointers",
    [COG_FIRST_COLLECTOR_STEP + COG_AFTER_COLLECTION] = "cogitPostGCAction",
};

enum {
    COG = 1 << 0,      /* OpenSmalltalk's, and Pharo's v9 */
    PHARO_10 = 1 << 1, /* from v10.0.5, which gave each zone a mapping of its own */
    STACK = 1 << 2,
    JIT = COG | PHARO_10,
    ALL = JIT | STACK,
};

#define METHOD_LAYOUT(entry)                                                                                           \
    .method = {.block_size = 12, .block_entry = (entry), .object = 16, .header = 24, .selector = 32, .code = 40}
#define FRAME_LAYOUT .frame = {.flags = -24, .context = -16, .receiver = -40, .saved_pc = -32}

/* The first that fits is taken. */
static const struct cog_version versions[] = {
    {"Pharo", 1 << COG_PHARO_MAIN | 1 << COG_EMBEDDED_BLOCKS, COG, "localFP", {METHOD_LAYOUT(14), FRAME_LAYOUT}},
    {"Pharo", 1 << COG_PHARO_MAIN, PHARO_10, "local_framePointer", {METHOD_LAYOUT(0), FRAME_LAYOUT}},
    {"Cog", 1 << COG_COMPILER, COG, "localFP", {METHOD_LAYOUT(14), FRAME_LAYOUT}},
    {"Stack",
     1 << COG_STACK_MEMORY,
     STACK,
     "localFP",
     {.frame = {.flags = -16, .context = -24, .receiver = -32},
      .has_caller_in_base_frame = true,
      .has_loose_c_stack = true}},
    {"", 0, COG, "localFP", {METHOD_LAYOUT(14), FRAME_LAYOUT}},
};

const struct cog_version *cog_version_find(u32 landmarks)
{
    const struct cog_version *version = versions;
    while (version->landmarks & ~landmarks)
        version++;
    return version;
}

#define STACKS .need = COG_FOR_STACKS
#define HEAP .need = COG_FOR_HEAP
#define FOLLOWING .need = COG_FOR_FOLLOWING
#define OPTIONAL .need = COG_OPTIONAL
#define FIELD(at) .offset = (at), .is_field = true

const struct cog_source cog_sources[] = {
    /* The stack. A compiler may reduce `bytesPerPage` to a flag, so the first page's record gives the size. */
    {ALL, COG_PAGES, "pages", STACKS},
    {ALL, COG_STACK_ZONE_START, "pages", STACKS, FIELD(48)},
    {ALL, COG_FIRST_PAGE_END, "pages", STACKS, FIELD(32)},
    {ALL, COG_STACK_PAGE, "stackPage", STACKS},
    {ALL, COG_FRAME_POINTER, "framePointer", STACKS},
    {ALL, COG_STACK_POINTER, "stackPointer", STACKS},
    {ALL, COG_INSTRUCTION_POINTER, "instructionPointer", OPTIONAL},
    {ALL, COG_METHOD, "method", STACKS},
    {ALL, COG_NEW_METHOD, "newMethod", STACKS},
    {ALL, COG_PRIMITIVE_FUNCTION, "primitiveFunctionPointer", OPTIONAL},
    {ALL, COG_PAGE_DIVORCES, "statStackPageDivorce", OPTIONAL},
    {ALL, COG_PROCESS_SWITCHES, "statProcessSwitch", HEAP},
    {JIT, COG_C_STACK_POINTER, "CStackPointer", STACKS},
    {STACK, COG_C_STACK_POINTER, "stackMemory", STACKS},
    {PHARO_10 | STACK, COG_REENTRY_PC, "reenterInterpreter", STACKS, .offset = 56}, /* a jmp_buf */

    /* Machine code. */
    {JIT, COG_CODE_BASE, "codeBase", STACKS},
    {JIT, COG_METHOD_ZONE_BASE, "methodZoneBase", STACKS},
    {JIT, COG_CODE_LIMIT, "limitAddress", STACKS},
    {JIT, COG_CLOSED_PIC_SIZE, "closedPICSize", OPTIONAL},
    {JIT, COG_OPEN_PIC_SIZE, "openPICSize", OPTIONAL},
    {JIT, COG_TRAMPOLINES, "trampolineAddresses", OPTIONAL},
    {JIT, COG_TRAMPOLINE_WORDS, "trampolineTableIndex", OPTIONAL},
    {JIT, COG_COMPILER_BUFFER, "abstractOpcodes", OPTIONAL},
    {JIT, COG_CODE_COMPACTIONS, "statCodeCompactionCount", STACKS},
    {JIT, COG_CODE_COMPACTION_US, "statCodeCompactionUsecs", OPTIONAL},

    /* The heap's spaces. */
    {COG, COG_NEW_SPACE_START, "heapBase", STACKS},
    {STACK, COG_NEW_SPACE_START, "newSpaceStart", STACKS},
    {PHARO_10, COG_NEW_SPACE_START, "memoryMap", STACKS, FIELD(16)},
    {COG | STACK, COG_OLD_SPACE_START, "oldSpaceStart", STACKS},
    {PHARO_10, COG_OLD_SPACE_START, "memoryMap", STACKS, FIELD(0)},
    {PHARO_10, COG_PERM_START, "memoryMap", STACKS, FIELD(64)},
    {PHARO_10, COG_PERM_LIMIT, "memoryMap", HEAP, FIELD(72)},
    {PHARO_10, COG_PERM_END, "permSpaceFreeStart", HEAP},
    {ALL, COG_SEGMENTS, "segments", HEAP},
    {ALL, COG_SEGMENT_COUNT, "numSegments", HEAP},
    {ALL, COG_FREE_OLD_BYTES, "totalFreeOldSpace", HEAP},
    {ALL, COG_OLD_BYTES, "totalHeapSizeIncludingBridges", OPTIONAL},
    {ALL, COG_PAST_START, "pastSpace", HEAP},
    {ALL, COG_PAST_END, "pastSpaceStart", HEAP},
    {ALL, COG_EDEN_START, "eden", HEAP},
    {ALL, COG_EDEN_END, "freeStart", HEAP},
    {ALL, COG_EDEN_THRESHOLD, "scavengeThreshold", OPTIONAL},
    {COG | STACK, COG_REMEMBERED_SET, "rememberedSet", OPTIONAL},
    {COG | STACK, COG_REMEMBERED_COUNT, "rememberedSetSize", OPTIONAL},
    {PHARO_10, COG_REMEMBERED_SET, "fromOldSpaceRememberedSet", OPTIONAL, FIELD(32)},
    {PHARO_10, COG_REMEMBERED_COUNT, "fromOldSpaceRememberedSet", OPTIONAL, FIELD(16)},
    {PHARO_10, COG_PERM_REMEMBERED_SET, "fromPermToNewSpaceRememberedSet", OPTIONAL, FIELD(32)},
    {PHARO_10, COG_PERM_REMEMBERED_COUNT, "fromPermToNewSpaceRememberedSet", OPTIONAL, FIELD(16)},

    /* The collector. The Stack VM has no mode, but `marking` is 1 when it would be GC_MODE_FULL: see cog_gc_mode(). */
    {ALL, COG_GC_PHASE, "gcPhaseInProgress", STACKS},
    {JIT, COG_GC_MODE, "gcMode", STACKS},
    {STACK, COG_GC_MODE, "marking", STACKS},
    {STACK, COG_TENURE_CRITERION, "tenureCriterion", STACKS},
    {STACK, COG_COLLECTION_START, "gcStartUsecs", STACKS},
    {STACK, COG_COLLECTION_END, "statGCEndUsecs", STACKS},
    {ALL, COG_SCAVENGES, "statScavenges", STACKS},
    {ALL, COG_FULL_GCS, "statFullGCs", STACKS},
    {ALL, COG_COMPACT_PASSES, "statCompactPassCount", OPTIONAL},
    {ALL, COG_ALLOCATED_BYTES, "statAllocatedBytes", OPTIONAL},
    {ALL, COG_OLD_USE_AT_SCAVENGE, "oldSpaceUsePriorToScavenge", OPTIONAL},
    {ALL, COG_SCAVENGE_US, "statScavengeGCUsecs", OPTIONAL},
    {ALL, COG_LAST_SCAVENGE_US, "statSGCDeltaUsecs", OPTIONAL},
    {ALL, COG_FULL_GC_US, "statFullGCUsecs", OPTIONAL},
    {ALL, COG_GC_START_US, "gcStartUsecs", OPTIONAL},
    {ALL, COG_GC_END_US, "statGCEndUsecs", OPTIONAL},
    {ALL, COG_FIRST_MOBILE, "mobileStart", FOLLOWING},
    {ALL, COG_LAST_MOBILE, "lastMobileObject", FOLLOWING},
    {ALL, COG_FREE_LISTS, "freeLists", FOLLOWING},

    /* The image. */
    {ALL, COG_NIL, "nilObj", STACKS},
    {ALL, COG_SPECIAL_OBJECTS, "specialObjectsOop", STACKS},
    {ALL, COG_HIDDEN_ROOTS, "hiddenRootsObj", HEAP},
    {ALL, COG_CLASS_NAME_INDEX, "classNameIndex", STACKS},
    {ALL, COG_THIS_CLASS_INDEX, "thisClassIndex", STACKS},
    {ALL, COG_METACLASS_SLOTS, "metaclassNumSlots", STACKS},
    {ALL, COG_IMAGE_NAME, "imageName", OPTIONAL},
    {ALL, COG_VERSION, "interpreterVersion", OPTIONAL},
};

const size_t cog_source_count = COUNT_OF(cog_sources);
_Static_assert(COUNT_OF(cog_sources) <= COG_MAX_SOURCES, "a build has room for each source's symbol");
