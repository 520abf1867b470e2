#include "tests/replay/tools/scrub.h"

bool is_machine_code(const struct tracee *tracee, u64 address)
{
    /* The code zone need not be executable where it is written, so its mapping does not settle it. */
    const struct mapping *mapping = address_space_find(tracee->space, address);
    return (mapping && mapping->binary) || (address >= cog_vm_global(&tracee->vm, COG_CODE_BASE) &&
                                            address < cog_vm_global(&tracee->vm, COG_CODE_LIMIT));
}

static void put_bytes(struct map *words, u64 address, u64 bytes, size_t count)
{
    for (; count; count--, address++, bytes >>= 8) {
        u64 aligned = address - address % WORD, shift = address % WORD * 8;
        map_put(words, aligned, (map_get(words, aligned) & ~(0xFFULL << shift)) | (bytes & 0xFF) << shift);
    }
}

/* Follows the sizes from the start of the zone, so that nothing in the code can pass for a header. */
static void keep_headers(struct tracee *tracee, struct map *words, u64 start, u64 end)
{
    const struct cog_layout *layout = &tracee->target.layout;
    u16 size;
    for (u64 at = cog_vm_global(&tracee->vm, COG_METHOD_ZONE_BASE);
         at < end && tracee->memory.read(&tracee->memory, &size, sizeof size, at + layout->method.block_size) && size;
         at += (size + WORD - 1) & ~(WORD - 1)) {
        for (u64 word = at; word < at + layout->method.code; word += WORD) {
            if (word + WORD > start && word < end)
                map_put(words, word, cog_vm_word(&tracee->vm, word));
        }
    }
}

/* Of a call's target, only the zone is kept. */
static void keep_call(struct tracee *tracee, struct map *words, u64 return_pc)
{
    u64 before = cog_vm_word(&tracee->vm, return_pc - WORD), target = call_target(before, return_pc);
    u64 trampolines = cog_vm_global(&tracee->vm, COG_CODE_BASE);
    u64 methods = cog_vm_global(&tracee->vm, COG_METHOD_ZONE_BASE);
    if (ends_indirect_call(before)) {
        put_bytes(words, return_pc - 2, 0xD0FF, 2);
    } else if (target) {
        bool is_generated = target >= trampolines && target < cog_vm_global(&tracee->vm, COG_CODE_LIMIT);
        target = !is_generated ? tracee->target.interpret_start : target < methods ? trampolines : methods;
        put_bytes(words, return_pc - 5, (target - return_pc) << 8 | 0xE8, 5);
    }
}

void scrub_code(struct tracee *tracee, struct map *words, u64 address, size_t size)
{
    u64 pc = tracee->registers.value[REG_PC];
    if (address == pc) {
        u64 next = cog_vm_word(&tracee->vm, pc);
        if (is_return(next))
            put_bytes(words, pc, 0xC3, 1);
        if (loads_frame_pointer(next))
            put_bytes(words, pc, 0x6B8B48, 3);
        if (may_load_swapped_stack_pointer(next))
            put_bytes(words, pc, 0x9448, 2);
        for (u64 at = pc; at < pc + size; at++) {
            if (starts_frame(cog_vm_word(&tracee->vm, at)))
                put_bytes(words, at, 0xE58948, 3);
        }
    } else if (size == WORD) {
        keep_call(tracee, words, address + WORD);
    }
    if (address < cog_vm_global(&tracee->vm, COG_CODE_LIMIT))
        keep_headers(tracee, words, address, address + size);
}
