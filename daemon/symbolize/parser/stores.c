/* Finds the register that holds the interpreter's frame pointer, by reading its machine code. gcc gives up tracking the
 * variables of so large a function, and its DWARF then has no location for any of them. */
#include "daemon/symbolize/parser/file.h"

enum {
    MAX_INTERPRETER_BYTES = 1 << 20
};

static Elf_Data *code_of(struct elf_file *file, const struct elf_facts *facts, struct cog_symbol function)
{
    for (const struct code_segment *segment = facts->segments; segment < facts->segments + facts->segment_count;
         segment++) {
        u64 offset = function.address - segment->address;
        if (offset < segment->size && function.size <= MAX_INTERPRETER_BYTES)
            return elf_getdata_rawchunk(file->elf, (int64_t)(segment->offset + offset), function.size, ELF_T_BYTE);
    }
    return NULL;
}

/* The interpreter stores its frame pointer to the global `framePointer` in dozens of places. If over two thirds of the
 * stores are from one register, that register holds it. */
void elf_file_find_stored_fp(struct elf_file *file, struct elf_facts *facts)
{
    struct cog_build *build = &facts->build;
    struct cog_symbol interpret = build->landmarks[COG_INTERPRET];
    const Elf_Data *code = code_of(file, facts, interpret);
    u32 stores[REGISTER_COUNT] = {0}, total = 0;
    for (size_t at = 0; code && at + sizeof(u64) <= code->d_size; at++) {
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
