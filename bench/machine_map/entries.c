/* Checks one method's map against primitiveMethodPCData, and against the selectors in its machine code. */
#include "bench/machine_map/check.h"

#include "cog/bytecodes.h"
#include "cog/map/machine.h"

enum {
    ENTRY_POINT_WORDS = 4, /* nil and an offset, twice */
    BLOCK_HEADER_SIZE = 12,
    V3_FIRST_SPECIAL_SEND = 176,
};

struct subject {
    const struct tracee *tracee;
    const struct jitted *method;
    const struct cog_part *part;
    struct cog_blocks blocks;
};

static bool is_in_block(const struct subject *subject, struct cog_spot spot)
{
    const struct cog_blocks *blocks = &subject->blocks;
    u32 innermost = COG_UNKNOWN;
    for (u32 i = 0; i < blocks->count; i++) {
        const struct cog_block *block = &blocks->items[i];
        if (block->part == subject->method->part && block->start_pc <= spot.pc && spot.pc < block->end_pc)
            innermost = i;
    }
    return spot.block == innermost;
}

/* The VM gives the pc at which a context would go on: the first for the stack check, a backward jump's own, and
 * otherwise the next. */
static void check_pair(const struct subject *subject, u32 pc, u32 offset, bool is_first, struct tally *tally)
{
    struct cog_spot spot = cog_map_find(subject->method->map, COG_AT_MACHINE_CALL, offset);
    struct cog_instruction bytecode;
    bool is_right = cog_decode(subject->part, spot.pc, &bytecode) && is_in_block(subject, spot);
    bool stays = is_first || (bytecode.operation == COG_JUMP && bytecode.target <= bytecode.pc);
    is_right &= pc == (stays ? bytecode.pc : bytecode.next_pc);
    judge(tally, subject->method, offset, spot.pc != COG_UNKNOWN, is_right, "the pc");
}

/* Of an embedded block, the VM gives only its entry points. The header before them has its first pc, from 0. */
static void check_block(const struct subject *subject, u32 entry, struct tally *tally)
{
    const struct jitted *method = subject->method;
    u32 header = entry - BLOCK_HEADER_SIZE, block = cog_map_find(method->map, COG_IN_MACHINE_BLOCK, header).block;
    u16 start_pc;
    memcpy(&start_pc, method->machine + header + sizeof(u16), sizeof start_pc);
    struct cog_spot start = cog_map_find(method->map, COG_AT_MACHINE_PC, entry);
    bool is_right = block < subject->blocks.count && subject->blocks.items[block].start_pc == start_pc + 1U &&
                    start.block == block && is_in_block(subject, start);
    judge(tally, method, header, block != COG_UNKNOWN && start.pc != COG_UNKNOWN, is_right, "the block");
}

static void check_pc_data(const struct subject *subject, u64 data, struct findings *findings)
{
    const struct cog_vm *vm = &subject->tracee->vm;
    u64 nil = cog_vm_global(vm, COG_NIL);
    for (u64 i = ENTRY_POINT_WORDS;;) {
        u64 first = cog_vm_word(vm, slot_address(data, i));
        if (first == nil) {
            u64 address = cog_vm_word(vm, slot_address(data, i + 3)) >> 3;
            check_block(subject, (u32)(address - subject->method->address), &findings->blocks);
            i += ENTRY_POINT_WORDS;
        } else if (is_small_integer(first)) {
            u32 offset = (u32)(cog_vm_word(vm, slot_address(data, i + 1)) >> 3);
            check_pair(subject, (u32)(first >> 3), offset, i == ENTRY_POINT_WORDS, &findings->pc_data);
            i += 2;
        } else {
            return;
        }
    }
}

/* A send that the VM has unlinked gets the index of a special selector, even if its bytecode names a literal. */
static bool has_selector(const struct cog_instruction *send, s32 index)
{
    if (index >= 0)
        return !send->is_special && send->index == (u32)index;
    struct cog_part special = {.size = 1, .bytes = &(u8){(u8)(V3_FIRST_SPECIAL_SEND - 1 - index)}};
    struct cog_instruction same;
    return cog_decode(&special, 0, &same) && same.is_special && send->symbol && strcmp(send->symbol, same.symbol) == 0;
}

/* Until a send first runs, it calls a trampoline with the index of its selector: that of a literal, or, below 0, of a
 * special selector. This owes nothing to the map, and covers the embedded blocks too. */
static void check_selector(const struct subject *subject, u32 offset, struct tally *tally)
{
    const struct jitted *method = subject->method;
    u64 before;
    s32 index;
    memcpy(&before, method->machine + offset - sizeof before, sizeof before);
    memcpy(&index, method->machine + inline_cache_address(offset), sizeof index);
    if (call_target(before, method->address + offset) >= cog_vm_global(&subject->tracee->vm, COG_METHOD_ZONE_BASE))
        return;
    struct cog_spot spot = cog_map_find(method->map, COG_AT_MACHINE_CALL, offset);
    struct cog_instruction send;
    bool is_right = cog_decode(subject->part, spot.pc, &send) && is_in_block(subject, spot) &&
                    send.operation == COG_SEND && has_selector(&send, index);
    judge(tally, method, offset, spot.pc != COG_UNKNOWN, is_right, "the selector");
}

/* Each instruction that a path from its section's start leads to must have a bytecode of the right block. */
static void check_instructions(const struct subject *subject, const struct machine_method *machine,
                               const struct machine_section *section, struct tally *tally)
{
    const struct jitted *method = subject->method;
    judge(tally, method, section->start, section->instruction_count, true, "an instruction of the section");
    u32 reached = section->start + COG_ABORT_BYTES * !section->start_pc;
    for (u32 i = 0; i < section->instruction_count; i++) {
        const struct machine_instruction *at = &machine->instructions.items[section->first_instruction + i];
        if (at->start > reached)
            break;
        struct cog_spot spot = cog_map_find(method->map, COG_AT_MACHINE_PC, at->start);
        judge(tally, method, at->start, spot.pc != COG_UNKNOWN, is_in_block(subject, spot),
              "the instruction's bytecode");
        /* A return from within a block is a call that does not come back. */
        struct cog_instruction bytecode;
        bool leaves =
            cog_decode(subject->part, cog_map_find(method->map, COG_AT_MACHINE_CALL, at->end).pc, &bytecode) &&
            bytecode.operation == COG_RETURN && at->flow == MACHINE_CALLS;
        if (machine_may_go_on(at) && !leaves && at->end > reached)
            reached = at->end;
        if (at->target > reached)
            reached = at->target;
    }
}

void check_entries(const struct tracee *tracee, const struct jitted *method, u64 pc_data, struct findings *findings)
{
    struct subject subject = {tracee, method, &method->code->parts[method->part], cog_list_blocks(method->code)};
    check_pc_data(&subject, pc_data, findings);
    struct machine_method machine = machine_method_read(method->machine, method->size, &tracee->target.layout);
    judge(&findings->instructions, method, 0, machine.sections.count, true, "the layout");
    ARRAY_FOREACH (entry, &machine.entries) {
        if (entry->is_send)
            check_selector(&subject, entry->offset, &findings->selectors);
    }
    ARRAY_FOREACH (section, &machine.sections)
        check_instructions(&subject, &machine, section, &findings->instructions);
    machine_method_clear(&machine);
    ARRAY_FREE(&subject.blocks);
}
