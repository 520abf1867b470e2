#include "daemon/symbolize/parser/file.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

static bool is_debug_file_of(Elf *elf, Elf *debug)
{
    const void *id, *debug_id;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
    if (id_size > 0)
        return dwelf_elf_gnu_build_id(debug, &debug_id) == id_size && memcmp(id, debug_id, id_size) == 0;

    GElf_Word checksum;
    size_t size;
    const char *bytes = elf_rawfile(debug, &size);
    return bytes && dwelf_elf_gnu_debuglink(elf, &checksum) && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

bool elf_file_open(struct elf_file *file, int fd, int debug_fd)
{
    elf_version(EV_CURRENT);
    *file = (struct elf_file){.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)};
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
        return false;
    Elf *debug = debug_fd >= 0 ? elf_begin(debug_fd, ELF_C_READ_MMAP, NULL) : NULL;
    if (debug && elf_kind(debug) == ELF_K_ELF && is_debug_file_of(file->elf, debug))
        file->debug = debug;
    return true;
}

Elf_Scn *elf_section(Elf *elf, const char *name)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *found = gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (found && header.sh_type != SHT_NOBITS && strcmp(found, name) == 0)
            return section;
    }
    return NULL;
}

static bool visit_table(Elf *elf, const char *table, void (*visit)(void *, const char *, const GElf_Sym *),
                        void *context)
{
    Elf_Scn *section = elf_section(elf, table);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    GElf_Shdr header;
    if (!data || !gelf_getshdr(section, &header))
        return false;
    GElf_Sym symbol;
    for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
        bool is_defined = symbol.st_shndx != SHN_UNDEF && symbol.st_value;
        const char *name = is_defined ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
        if (name && name[0])
            visit(context, name, &symbol);
    }
    return true;
}

void elf_file_visit_symbols(struct elf_file *file, void (*visit)(void *, const char *name, const GElf_Sym *),
                            void *context)
{
    if (!visit_table(file->debug, ".symtab", visit, context))
        visit_table(file->elf, ".symtab", visit, context);
    visit_table(file->elf, ".dynsym", visit, context);
}
