/* What the daemon needs to know of a file before any of it runs: its segments, its debug file, whether it is a VM. */
#include "daemon/symbolize/parser/file.h"

#include <elfutils/libdwelf.h>
#include <stdio.h>

static void note_symbol(void *build, const char *name, const GElf_Sym *symbol)
{
    cog_build_note_symbol(build, name, (struct cog_symbol){symbol->st_value, symbol->st_size});
}

static void find_segments(Elf *elf, struct elf_facts *facts)
{
    GElf_Phdr header;
    for (int i = 0; facts->segment_count < MAX_CODE_SEGMENTS && gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type == PT_LOAD && header.p_flags & PF_X)
            facts->segments[facts->segment_count++] =
                (struct code_segment){header.p_vaddr, header.p_offset, header.p_filesz};
    }
}

void elf_file_facts(struct elf_file *file, struct elf_facts *facts)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header))
        return;
    facts->is_32_bit = header.e_ident[EI_CLASS] == ELFCLASS32;
    facts->is_foreign = facts->is_32_bit || header.e_machine != EM_X86_64;
    facts->has_debug_file = file->debug != NULL;
    facts->has_shared_file = file->shared != NULL;
    elf_file_shared_names(file, &facts->shared_names);
    facts->has_dwarf = elf_section(file->elf, ".debug_info") != NULL;
    find_segments(file->elf, facts);

    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(file->elf, &id);
    if (id_size > 0 && id_size <= MAX_BUILD_ID) {
        facts->debug_names.build_id_size = id_size;
        memcpy(facts->debug_names.build_id, id, id_size);
    }
    GElf_Word checksum;
    const char *link = dwelf_elf_gnu_debuglink(file->elf, &checksum);
    snprintf(facts->debug_names.link, sizeof facts->debug_names.link, "%s", link ? link : "");

    elf_file_visit_symbols(file, note_symbol, &facts->build);
    cog_build_settle(&facts->build);
    if (cog_build_is_vm(&facts->build) && !facts->is_foreign) {
        elf_file_find_interpreter_fp(file, &facts->build);
        elf_file_read_interpreter(file, facts);
    }
}
