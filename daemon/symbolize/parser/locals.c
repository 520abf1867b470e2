/* Where the interpreter keeps its frame pointer at each pc. */
#include "daemon/symbolize/parser/file.h"
#include "daemon/symbolize/parser/flow.h"

#include <dwarf.h>

struct located_range {
    u64 start, end;
    struct cog_place place;
};

static bool find_child(Dwarf_Die *parent, int tag, const char *name, u64 address, Dwarf_Die *child)
{
    for (int status = dwarf_child(parent, child); status == 0; status = dwarf_siblingof(child, child)) {
        if (dwarf_tag(child) != tag)
            continue;
        const char *found = name ? dwarf_diename(child) : NULL;
        if (name ? found && strcmp(found, name) == 0 : dwarf_haspc(child, address) > 0)
            return true;
    }
    return false;
}

static struct cog_place place_of(const Dwarf_Op *ops, size_t count, const Dwarf_Op *frame_base)
{
    struct cog_place unknown = {0};
    if (count != 1)
        return unknown;
    if (ops->atom >= DW_OP_reg0 && ops->atom < DW_OP_reg0 + REG_PC)
        return (struct cog_place){COG_PLACE_REGISTER, ops->atom - DW_OP_reg0, 0};
    s16 offset = (s16)ops->number;
    if ((u64)offset != ops->number)
        return unknown;
    if (ops->atom >= DW_OP_breg0 && ops->atom < DW_OP_breg0 + REG_PC)
        return (struct cog_place){COG_PLACE_BESIDE_REGISTER, ops->atom - DW_OP_breg0, offset};
    if (ops->atom != DW_OP_fbreg || !frame_base)
        return unknown;
    if (frame_base->atom == DW_OP_reg0 + REG_FP || frame_base->atom == DW_OP_reg0 + REG_SP)
        return (struct cog_place){COG_PLACE_BESIDE_REGISTER, frame_base->atom - DW_OP_reg0, offset};
    return frame_base->atom == DW_OP_call_frame_cfa ? (struct cog_place){COG_PLACE_BESIDE_CFA, 0, offset} : unknown;
}

static int compare_ranges(const void *first, const void *second)
{
    const struct located_range *a = first, *b = second;
    return (a->start > b->start) - (a->start < b->start);
}

static void begin_range(struct cog_build *build, u64 start, struct cog_place place)
{
    if (build->fp_range_count > 0 && build->fp_ranges[build->fp_range_count - 1].start == start)
        build->fp_range_count--;
    if (build->fp_range_count == 0 ||
        memcmp(&build->fp_ranges[build->fp_range_count - 1].place, &place, sizeof place) != 0)
        build->fp_ranges[build->fp_range_count++] = (struct cog_fp_range){.start = start, .place = place};
}

void elf_file_find_interpreter_fp(struct elf_file *file, struct cog_build *build)
{
    struct cog_symbol interpret = build->landmarks[COG_INTERPRET];
    struct source_unit *unit = elf_file_unit(file, interpret.address);
    Dwarf_Die function, variable;
    Dwarf_Attribute location, base_attribute;
    if (!unit || interpret.size > MAX_INTERPRETER_BYTES ||
        !find_child(&unit->die, DW_TAG_subprogram, NULL, interpret.address, &function) ||
        !find_child(&function, DW_TAG_variable, build->version->fp_variable, 0, &variable) ||
        !dwarf_attr(&variable, DW_AT_location, &location))
        return;

    Dwarf_Op *frame_base, *ops;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(&function, DW_AT_frame_base, &base_attribute), &frame_base, &count) || count != 1)
        frame_base = NULL;

    ARRAY(struct located_range) ranges = {0};
    Dwarf_Addr base, start, end, limit = interpret.address + interpret.size;
    for (ptrdiff_t at = 0; (at = dwarf_getlocations(&location, at, &base, &start, &end, &ops, &count)) > 0;) {
        start = start > interpret.address ? start : interpret.address;
        end = end < limit ? end : limit;
        if (start < end)
            ARRAY_PUSH(&ranges, (struct located_range){start - interpret.address, end - interpret.address,
                                                       place_of(ops, count, frame_base)});
    }
    if (ranges.count)
        qsort(ranges.items, ranges.count, sizeof *ranges.items, compare_ranges);

    begin_range(build, 0, (struct cog_place){0});
    ARRAY_FOREACH (range, &ranges) {
        if (build->fp_range_count + 2 > COG_MAX_FP_RANGES)
            break;
        /* Where two places overlap, both hold the variable. */
        u64 covered = build->fp_ranges[build->fp_range_count - 1].start;
        if (range->end <= covered)
            continue;
        begin_range(build, range->start > covered ? range->start : covered, range->place);
        begin_range(build, range->end, (struct cog_place){0});
    }
    ARRAY_FREE(&ranges);
}
