#include "tests/unit/cog/made_machine.h"

#include <string.h>

enum {
    CODE = 40,
    DISPATCH_FIELD = 14,
    FLAGS_FIELD = 8,
    BLOCK_HEADER_SIZE = 12
};

const struct cog_layout made_layout = {.method = {.block_entry = DISPATCH_FIELD, .code = CODE}};

u32 emit(struct made_machine *machine, const char *code, size_t size)
{
    memcpy(machine->bytes + machine->size, code, size);
    machine->size += size;
    return machine->size - size;
}

u32 begin_method(struct made_machine *machine)
{
    *machine = (struct made_machine){.size = CODE};
    EMIT(machine, "\x48\x31\xD2"); /* xor %rdx, %rdx */
    u32 miss = EMIT(machine, CALL);
    u32 entry = EMIT(machine, "\x48\x8B\x02\x48\x39\xC8"); /* mov (%rdx), %rax; cmp %rcx, %rax */
    jump(machine, BRANCH, miss);
    machine->mapped_to = machine->size;
    return entry;
}

u32 begin_block(struct made_machine *machine, u32 start_pc)
{
    while (machine->size % 8)
        EMIT(machine, "\x90");
    machine->header = machine->size;
    u16 header[BLOCK_HEADER_SIZE / 2] = {(u16)machine->header, (u16)(start_pc - 1)};
    emit(machine, (const char *)header, sizeof header);
    add_entry(machine, OTHER_ENTRY);
    return machine->header;
}

u32 begin_dispatch(struct made_machine *machine)
{
    memcpy(machine->bytes + DISPATCH_FIELD, &(u16){(u16)machine->size}, sizeof(u16));
    return machine->size;
}

u32 build_frame(struct made_machine *machine)
{
    u32 start = EMIT(machine, "\x55\x48\x89\xE5\x52\x48\x39\xC4"); /* push %rbp; mov %rsp, %rbp; push %rdx; cmp */
    EMIT(machine, "\x0F\x82");
    emit(machine, (const char *)&(u32){CODE - machine->size - 4}, 4);
    u32 flags = (add_entry(machine, OTHER_ENTRY) - machine->header) << 20;
    memcpy(machine->bytes + machine->header + FLAGS_FIELD, &flags, sizeof flags);
    return start;
}

u32 add_entry(struct made_machine *machine, enum made_entry kind)
{
    u32 distance = machine->size - machine->mapped_to;
    if (distance >= 32)
        machine->map[machine->map_size++] = (u8)(distance / 32);
    machine->map[machine->map_size++] = (u8)(kind << 5 | distance % 32);
    return machine->mapped_to = machine->size;
}

u32 call_mapped(struct made_machine *machine, enum made_entry kind)
{
    EMIT(machine, CALL);
    return add_entry(machine, kind);
}

u32 jump(struct made_machine *machine, u8 opcode, u32 target)
{
    return emit(machine, (const char *)(u8[]){opcode, (u8)(target - machine->size - 2)}, 2);
}

u32 land(struct made_machine *machine, u32 jump_start)
{
    machine->bytes[jump_start + 1] = (u8)(machine->size - jump_start - 2);
    return machine->size;
}

void end_method(struct made_machine *machine)
{
    EMIT(machine, "\xCC\x00");
    while (machine->map_size)
        machine->bytes[machine->size++] = machine->map[--machine->map_size];
}
