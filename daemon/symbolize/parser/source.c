/* The file, line and inlined calls at an address.
 *
 * libdw's own searches need .debug_aranges, which clang does not emit, and go through a whole unit for each address,
 * which for the interpreter is most of the VM. So units and their scopes are listed once. */
#include "daemon/symbolize/parser/file.h"

#include <dwarf.h>
#include <stdio.h>

enum {
    MAX_DIE_DEPTH = 64
};

static void list_units(struct elf_file *file)
{
    file->has_dwarf = true;
    file->dwarf = dwarf_begin_elf(file->debug ? file->debug : file->elf, DWARF_C_READ, NULL);
    if (file->dwarf && file->shared)
        dwarf_setalt(file->dwarf, dwarf_begin_elf(file->shared, DWARF_C_READ, NULL));
    Dwarf_Die die;
    for (Dwarf_CU *next = NULL;
         file->dwarf && dwarf_get_units(file->dwarf, next, &next, NULL, NULL, &die, NULL) == 0;) {
        struct source_unit *unit = NULL;
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;) {
            unit = unit ? unit : xmemdup(&(struct source_unit){.die = die}, sizeof *unit);
            ARRAY_PUSH(&file->units, (struct unit_range){start, end, unit});
        }
    }
}

struct source_unit *elf_file_unit(struct elf_file *file, u64 address)
{
    if (!file->has_dwarf)
        list_units(file);
    ARRAY_FOREACH (range, &file->units) {
        /* The linker leaves code that it discarded at address 0. */
        if (range->start && address >= range->start && address < range->end)
            return range->unit;
    }
    return NULL;
}

static void list_scopes(struct source_unit *unit)
{
    Dwarf_Die path[MAX_DIE_DEPTH];
    int depth = dwarf_child(&unit->die, &path[0]) == 0 ? 0 : -1;
    unit->is_indexed = true;
    while (depth >= 0) {
        Dwarf_Die *die = &path[depth];
        int tag = dwarf_tag(die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        Dwarf_Addr base, start, end;
        for (ptrdiff_t at = 0; is_function && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
            ARRAY_PUSH(&unit->scopes, (struct code_scope){start, end, *die});

        bool may_hold_code = is_function || tag == DW_TAG_lexical_block || tag == DW_TAG_namespace;
        if (may_hold_code && depth + 1 < MAX_DIE_DEPTH && dwarf_child(die, &path[depth + 1]) == 0) {
            depth++;
            continue;
        }
        while (depth >= 0 && dwarf_siblingof(&path[depth], &path[depth]) != 0)
            depth--;
    }
}

static void set_place(struct source_frame *frame, const char *path, u64 line)
{
    size_t length = path ? strlen(path) : 0;
    /* The end of a path says more than its start. */
    snprintf(frame->file, sizeof frame->file, "%s",
             path ? path + (length >= sizeof frame->file ? length + 1 - sizeof frame->file : 0) : "");
    frame->line = line;
}

static void set_call_place(struct source_frame *caller, struct source_unit *unit, Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index, line = 0;
    Dwarf_Files *files;
    bool has_file = dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &index) == 0 &&
                    dwarf_getsrcfiles(&unit->die, &files, NULL) == 0;
    dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
    set_place(caller, has_file ? dwarf_filesrc(files, index, NULL, NULL) : NULL, line);
}

static const char *function_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *linkage = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    const char *plain = dwarf_diename(die);
    return linkage && (!plain || strncmp(linkage, "_Z", 2) == 0) ? linkage : plain;
}

size_t elf_file_source(struct elf_file *file, u64 address, struct source_reply *reply)
{
    struct source_unit *unit = elf_file_unit(file, address);
    if (!unit)
        return offsetof(struct source_reply, frames);
    if (!unit->is_indexed)
        list_scopes(unit);

    reply->count = 1;
    bool is_cut = false;
    ARRAY_FOREACH (scope, &unit->scopes) {
        if (address < scope->start || address >= scope->end || dwarf_tag(&scope->die) != DW_TAG_inlined_subroutine)
            continue;
        const char *name = function_name(&scope->die);
        set_call_place(&reply->frames[reply->count - 1], unit, &scope->die);
        is_cut = !name || reply->count == MAX_INLINE_DEPTH;
        if (is_cut)
            break;
        copy_demangled(reply->frames[reply->count++].name, name);
    }

    int number;
    Dwarf_Line *line = is_cut ? NULL : dwarf_getsrc_die(&unit->die, address);
    if (line && dwarf_lineno(line, &number) == 0)
        set_place(&reply->frames[reply->count - 1], dwarf_linesrc(line, NULL, NULL), number);
    return offsetof(struct source_reply, frames) + reply->count * sizeof *reply->frames;
}
