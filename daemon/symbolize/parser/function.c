/* The function at an address: its extent, its name and how to unwind it. */
#include "daemon/symbolize/parser/file.h"

#include <dwarf.h>

static void add_function(void *context, const char *name, const GElf_Sym *symbol)
{
    struct elf_file *file = context;
    int type = GELF_ST_TYPE(symbol->st_info);
    if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol->st_size == 0)
        return;
    /* Among aliases, prefer a global, short name with no leading underscore: `write`, not `__GI___libc_write`. */
    int rank = (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) * 10000 + (name[0] == '_') * 1000 + (int)strnlen(name, 999);
    ARRAY_PUSH(&file->symbols,
               (struct function_symbol){symbol->st_value, symbol->st_value + symbol->st_size, name, rank});
}

/* Sorts by address, with the best alias last, because symbol_before() takes the last. */
static int compare_symbols(const void *first, const void *second)
{
    const struct function_symbol *a = first, *b = second;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start) : b->rank - a->rank;
}

/* The last symbol that starts at or before `address`. */
static const struct function_symbol *symbol_before(struct elf_file *file, u64 address)
{
    if (!file->has_symbols) {
        file->has_symbols = true;
        elf_file_visit_symbols(file, add_function, file);
        if (file->symbols.count)
            qsort(file->symbols.items, file->symbols.count, sizeof *file->symbols.items, compare_symbols);
    }
    size_t low = 0, high = file->symbols.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (file->symbols.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &file->symbols.items[low - 1] : NULL;
}

/* A stripped file keeps the index of its unwind tables, which tells where each function starts. libdw reads that index
 * but has no API for it. */
static void find_extent_without_symbol(struct elf_file *file, u64 address, struct function_reply *reply)
{
    struct index {
        u8 version, pointer_encoding, count_encoding, table_encoding;
        s32 tables;
        u32 count;
        struct {
            s32 start, entry;
        } rows[];
    };
    Elf_Scn *section = elf_section(file->elf, ".eh_frame_hdr");
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || data->d_size < sizeof(struct index) || (uintptr_t)data->d_buf % 4 || !gelf_getshdr(section, &header))
        return;
    const struct index *index = data->d_buf;
    if (index->count_encoding != DW_EH_PE_udata4 || index->table_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
        index->count > (data->d_size - sizeof *index) / sizeof *index->rows)
        return;
    for (u32 i = 0; i < index->count; i++) {
        u64 start = header.sh_addr + index->rows[i].start;
        if (start > address) {
            reply->end = start;
            return;
        }
        reply->entry = start;
    }
}

static void add_rows(struct elf_file *file, struct function_reply *reply)
{
    u64 next = reply->start;
    for (reply->row_count = 0; next < reply->end && reply->row_count < MAX_FUNCTION_ROWS;) {
        struct unwind_row *row = &reply->rows[reply->row_count++];
        row->offset = next - reply->start;
        row->rule = elf_file_rule(file, next, &next);
        if (row->rule.kind == RULE_UNKNOWN && next == reply->start + row->offset + 1)
            break;
    }
    reply->end = next < reply->end ? next : reply->end;
}

size_t elf_file_function(struct elf_file *file, u64 address, struct function_reply *reply)
{
    const struct function_symbol *symbol = symbol_before(file, address);
    reply->entry = address;
    reply->end = address + 1;
    if (symbol && address < symbol->end) {
        reply->entry = symbol->start;
        reply->end = symbol->end;
        copy_demangled(reply->name, symbol->name);
    } else if (elf_file_has_frame_information(file, address)) {
        find_extent_without_symbol(file, address, reply);
    }

    u64 end = reply->end;
    reply->start = reply->entry;
    add_rows(file, reply);
    if (address >= reply->end) {
        reply->start = address;
        reply->end = end;
        add_rows(file, reply);
    }
    return offsetof(struct function_reply, rows) + reply->row_count * sizeof *reply->rows;
}
