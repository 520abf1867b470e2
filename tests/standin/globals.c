#include "tests/standin/globals.h"

#define DEFINE_GLOBAL(name) volatile uintptr_t name;
VITAL_GLOBALS(DEFINE_GLOBAL)
OTHER_GLOBALS(DEFINE_GLOBAL)

volatile uintptr_t trampolineAddresses[16];
char imageName[4097];
const char *interpreterVersion = "st-spy's stand-in for Cog[Spur]";

const char stSpyStandIn[] = "This program is not a Smalltalk VM.";

void sqGetInterpreterProxy(void)
{
}

void cogselector(void)
{
}

#ifdef MEMORY_MAP
volatile struct memory_map *memoryMap = &(struct memory_map){0};
jmp_buf reenterInterpreter;

void vm_main_with_parameters(void)
{
}
#endif
