/* Cog's globals, under Cog's names. A profiler finds the stand-in by these symbols, as it finds a VM. */
#pragma once

#include <setjmp.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* The generated code uses these, so they are never damaged. */
#define VITAL_GLOBALS(X) X(framePointer) X(stackPointer) X(instructionPointer) X(CStackPointer)

#ifdef MEMORY_MAP
/* As in Pharo's VM from v10. */
struct memory_map {
    uintptr_t old_start, old_end, new_start, new_end, unused[4], perm_start, perm_end;
};
extern volatile struct memory_map *memoryMap;
extern jmp_buf reenterInterpreter;
EXPORTED void vm_main_with_parameters(void);
#define heapBase memoryMap->new_start
#define oldSpaceStart memoryMap->old_start
#define SPACE_GLOBALS(X) X(permSpaceFreeStart)
#else
#define SPACE_GLOBALS(X) X(heapBase) X(oldSpaceStart)
#endif

/* clang-format off */
#define OTHER_GLOBALS(X) \
    X(codeBase) X(methodZoneBase) X(mzFreeStart) X(limitAddress) X(trampolineTableIndex) \
    X(closedPICSize) X(openPICSize) \
    SPACE_GLOBALS(X) X(endOfMemory) X(nilObj) X(specialObjectsOop) X(hiddenRootsObj) \
    X(classNameIndex) X(thisClassIndex) X(metaclassNumSlots) \
    X(pages) X(stackPage) \
    X(method) X(newMethod) X(primitiveFunctionPointer) \
    X(gcPhaseInProgress) X(gcMode) X(statScavenges) X(statFullGCs) X(statCodeCompactionCount) \
    X(segments) X(numSegments) X(totalFreeOldSpace) X(pastSpace) X(pastSpaceStart) X(eden) X(freeStart) \
    X(statProcessSwitch)
/* clang-format on */

#define DECLARE_GLOBAL(name) extern volatile uintptr_t name;
VITAL_GLOBALS(DECLARE_GLOBAL)
OTHER_GLOBALS(DECLARE_GLOBAL)

extern volatile uintptr_t trampolineAddresses[16];
extern char imageName[4097];
extern const char *interpreterVersion;

/* Every Cog exports these, so they still mark a stripped one. Here only the first is ever called. */
EXPORTED void interpret(void);
EXPORTED void sqGetInterpreterProxy(void);
EXPORTED void cogselector(void);

/* No real VM has this one. The daemon labels whatever does. */
EXPORTED extern const char stSpyStandIn[];
