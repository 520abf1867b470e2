/* Reads the interpreter's machine code, for what DWARF does not tell. gcc gives up tracking the variables of so large a
 * function, and its DWARF then has no location for any of them. */
#include "daemon/symbolize/parser/file.h"
#include "daemon/symbolize/parser/flow.h"

enum {
    MAX_JUMP_TABLE_BYTES = 8192
};

struct addresses {
    u64 *items;
    size_t count, capacity;
};

static Elf_Data *bytes_of(Elf *elf, struct cog_symbol symbol)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        u64 offset = symbol.address - header.p_vaddr;
        if (header.p_type == PT_LOAD && offset < header.p_filesz)
            return elf_getdata_rawchunk(elf, (int64_t)(header.p_offset + offset), symbol.size, ELF_T_BYTE);
    }
    return NULL;
}

/* The interpreter stores its frame pointer to the global `framePointer` in dozens of places. If over two thirds of the
 * stores are from one register, that register holds it. */
static void find_stored_fp(const Elf_Data *code, struct cog_build *build)
{
    struct cog_symbol interpret = build->landmarks[COG_INTERPRET];
    u32 stores[REGISTER_COUNT] = {0}, total = 0;
    for (size_t at = 0; at + sizeof(u64) <= code->d_size; at++) {
        u64 next;
        memcpy(&next, (const u8 *)code->d_buf + at, sizeof next);
        int reg = register_stored_at(next, interpret.address + at, build->globals[COG_FRAME_POINTER].address);
        if (reg >= 0) {
            stores[reg]++;
            total++;
        }
    }
    /* REG_AX proves nothing: a variable that lives in memory passes through that scratch register. */
    for (u32 reg = 0; reg < REGISTER_COUNT; reg++) {
        if (reg != REG_AX && 3 * stores[reg] > 2 * total)
            build->stored_fp_place = (struct cog_place){COG_PLACE_REGISTER, reg, 0};
    }
}

/* clang calls it `interpret.jumpTable`, and gcc `jumpTable.NUMBER`. */
static void note_jump_table(void *table, const char *name, const GElf_Sym *symbol)
{
    bool is_table = strcmp(name, "interpret.jumpTable") == 0 || strncmp(name, "jumpTable.", strlen("jumpTable.")) == 0;
    if (is_table && symbol->st_size <= MAX_JUMP_TABLE_BYTES)
        *(struct cog_symbol *)table = (struct cog_symbol){symbol->st_value, symbol->st_size};
}

/* The entries of the table by which `interpret` jumps to each bytecode's code. A linker may leave them to the loader.
 */
static void read_handlers(struct elf_file *file, struct addresses *handlers)
{
    struct cog_symbol table = {0};
    elf_file_visit_symbols(file, note_jump_table, &table);
    const Elf_Data *words = bytes_of(file->elf, table);
    if (!words || words->d_size < sizeof(u64))
        return;
    ARRAY_RESERVE(handlers, words->d_size / sizeof(u64));
    handlers->count = words->d_size / sizeof(u64);
    memcpy(handlers->items, words->d_buf, handlers->count * sizeof(u64));

    Elf_Data *relocations = elf_getdata(elf_section(file->elf, ".rela.dyn"), NULL);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        u64 index = (relocation.r_offset - table.address) / sizeof(u64);
        if (index < handlers->count && GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE)
            handlers->items[index] = relocation.r_addend;
    }
}

void elf_file_read_interpreter(struct elf_file *file, struct elf_facts *facts)
{
    struct cog_build *build = &facts->build;
    struct cog_symbol interpret = build->landmarks[COG_INTERPRET];
    const Elf_Data *bytes = interpret.size <= MAX_INTERPRETER_BYTES ? bytes_of(file->elf, interpret) : NULL;
    if (!bytes)
        return;
    find_stored_fp(bytes, build);

    struct addresses handlers = {0};
    read_handlers(file, &handlers);
    struct interpreter_code code = {
        .bytes = bytes->d_buf,
        .size = bytes->d_size,
        .address = interpret.address,
        .global = build->globals[COG_INSTRUCTION_POINTER].address,
        .handlers = handlers.items,
        .handler_count = handlers.count,
    };
    flow_add_ip_ranges(&code, build);
    ARRAY_FREE(&handlers);
}
