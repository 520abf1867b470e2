#include "tests/unit/cog/still_vm.h"

#include "tests/standin/program.h"

#include <stdlib.h>
#include <sys/mman.h>

uintptr_t still_vm_create(void)
{
    static struct stack_zone zone;
    char *memory = mmap(NULL, CODE_BYTES + HEAP_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    heap_create(memory + CODE_BYTES);
    struct trampolines trampolines = code_create(memory, abort);
    struct program program = program_create(&zone, &trampolines, "StandIn");
    switch_process(program.helper.object, program.helper.context, program.worker.object);
    return program.helper.object;
}
