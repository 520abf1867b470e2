/* Reduces libdw's call frame information to the few forms that compilers emit. Any other form is RULE_UNKNOWN. */
#include "daemon/symbolize/parser/file.h"

#include <dwarf.h>

enum {
    PLT_EXPRESSION_LENGTH = 9,
    ENTRY_CODE_SIZE = 64,
};

static bool read_base(const Dwarf_Op *op, u8 *reg, __s64 *offset)
{
    bool is_short = op->atom >= DW_OP_breg0 && op->atom < DW_OP_breg0 + REGISTER_COUNT;
    if (!is_short && (op->atom != DW_OP_bregx || op->number >= REGISTER_COUNT))
        return false;
    *reg = is_short ? (u64)(op->atom - DW_OP_breg0) : op->number;
    *offset = (__s64)(is_short ? op->number : op->number2);
    return true;
}

static enum rule_kind read_cfa(Dwarf_Frame *frame, struct unwind_rule *rule)
{
    Dwarf_Op *ops;
    size_t count;
    __s64 offset;
    if (dwarf_frame_cfa(frame, &ops, &count) != 0 || count == 0 || !read_base(ops, &rule->cfa_register, &offset) ||
        offset != (s32)offset)
        return RULE_UNKNOWN;
    rule->cfa_offset = (s32)offset;
    if (count == 1)
        return RULE_CALL;
    if (count == 2 && ops[1].atom == DW_OP_deref)
        return RULE_CALL_CFA_IN_MEMORY;
    bool is_plt = count == PLT_EXPRESSION_LENGTH && ops[1].atom == DW_OP_breg0 + REG_PC && ops[4].atom == DW_OP_lit11;
    return is_plt ? RULE_PLT : RULE_UNKNOWN;
}

static enum saved_base read_saved(Dwarf_Frame *frame, int reg, s16 *saved_offset)
{
    Dwarf_Op room[3], *ops;
    size_t count;
    if (dwarf_frame_register(frame, reg, room, &ops, &count) != 0)
        return SAVED_LOST;
    if (count == 0)
        return SAVED_NOWHERE;

    u8 base;
    __s64 offset = 0;
    const Dwarf_Op *last = &ops[count - 1];
    bool starts_at_cfa = ops[0].atom == DW_OP_call_frame_cfa;
    if (count > 1U + starts_at_cfa)
        return SAVED_LOST;
    if (last->atom == DW_OP_plus_uconst)
        offset = (__s64)last->number;
    else if (last->atom != DW_OP_call_frame_cfa && !(read_base(last, &base, &offset) && base == REG_FP))
        return SAVED_LOST;
    *saved_offset = (s16)offset;
    if (offset != *saved_offset)
        return SAVED_LOST;
    return last->atom == DW_OP_plus_uconst || last->atom == DW_OP_call_frame_cfa ? SAVED_BESIDE_CFA : SAVED_BESIDE_FP;
}

/* The rule for code without call frame information: the dynamic linker's entry point, and with some linkers the PLT
 * stubs, each of which is one jump. */
static struct unwind_rule rule_for_stub(struct elf_file *file, u64 address)
{
    GElf_Ehdr file_header;
    if (gelf_getehdr(file->elf, &file_header) && file_header.e_entry && address - file_header.e_entry < ENTRY_CODE_SIZE)
        return (struct unwind_rule){.kind = RULE_OUTERMOST};

    static const char *const names[] = {".plt.got", ".plt.sec"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        GElf_Shdr header;
        if (gelf_getshdr(elf_section(file->elf, names[i]), &header) && address - header.sh_addr < header.sh_size)
            return (struct unwind_rule){sizeof(u64), RULE_CALL, REG_SP, {SAVED_BESIDE_CFA}, {-(s16)sizeof(u64)}};
    }
    return (struct unwind_rule){0};
}

static Dwarf_Frame *frame_at(struct elf_file *file, u64 address)
{
    if (!file->cfi)
        file->cfi = dwarf_getcfi_elf(file->elf);
    Dwarf_Frame *frame;
    return file->cfi && dwarf_cfi_addrframe(file->cfi, address, &frame) == 0 ? frame : NULL;
}

bool elf_file_has_frame_information(struct elf_file *file, u64 address)
{
    AUTO_FREE Dwarf_Frame *frame = frame_at(file, address);
    return frame != NULL;
}

struct unwind_rule elf_file_rule(struct elf_file *file, u64 address, u64 *end)
{
    struct unwind_rule rule = {0};
    *end = address + 1;
    AUTO_FREE Dwarf_Frame *frame = frame_at(file, address);
    Dwarf_Addr row_end;
    bool is_signal;
    if (!frame || dwarf_frame_info(frame, NULL, &row_end, &is_signal) < 0 || row_end <= address)
        return rule_for_stub(file, address);

    *end = row_end;
    rule.kind = is_signal ? RULE_SIGNAL : read_cfa(frame, &rule);
    for (size_t i = 0; i < COUNT_OF(unwound_registers); i++)
        rule.saved_base[i] = read_saved(frame, unwound_registers[i], &rule.saved_offset[i]);
    /* A thread's first function says that it has no return address. */
    if (rule.kind == RULE_CALL && rule.saved_base[0] == SAVED_NOWHERE)
        rule.kind = RULE_OUTERMOST;
    return rule;
}
