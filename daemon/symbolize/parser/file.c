#include "daemon/symbolize/parser/file.h"

#include <elfutils/libdwelf.h>
#include <zlib.h>

static bool has_build_id(Elf *elf, const void *id, ssize_t id_size)
{
    const void *own;
    return id_size > 0 && dwelf_elf_gnu_build_id(elf, &own) == id_size && memcmp(id, own, id_size) == 0;
}

static bool is_debug_file_of(Elf *elf, Elf *debug)
{
    const void *id;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
    if (id_size > 0)
        return has_build_id(debug, id, id_size);

    GElf_Word checksum;
    size_t size;
    const char *bytes = elf_rawfile(debug, &size);
    return bytes && dwelf_elf_gnu_debuglink(elf, &checksum) && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

/* A file that is still being copied has its build id, but not yet its table of sections, which comes last. */
static Elf *open_debug_file(int fd)
{
    Elf *elf = fd >= 0 ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    return elf_section(elf, ".symtab") || elf_section(elf, ".debug_info") || elf_section(elf, ".debug_str") ? elf
                                                                                                            : NULL;
}

bool elf_file_open(struct elf_file *file, int fd, int debug_fd, int shared_fd)
{
    elf_version(EV_CURRENT);
    *file = (struct elf_file){.elf = elf_begin(fd, ELF_C_READ_MMAP, NULL)};
    if (!file->elf || elf_kind(file->elf) != ELF_K_ELF)
        return false;
    Elf *debug = open_debug_file(debug_fd), *shared = open_debug_file(shared_fd);
    if (debug && is_debug_file_of(file->elf, debug))
        file->debug = debug;
    struct debug_names names = {0};
    elf_file_shared_names(file, &names);
    if (shared && has_build_id(shared, names.build_id, names.build_id_size))
        file->shared = shared;
    return true;
}

/* libdw could tell this too, but only after it has unpacked all of the DWARF. */
void elf_file_shared_names(const struct elf_file *file, struct debug_names *names)
{
    const Elf_Data *data = elf_getdata(elf_section(file->debug ?: file->elf, ".gnu_debugaltlink"), NULL);
    size_t path_size = data && data->d_buf ? strnlen(data->d_buf, data->d_size) + 1 : 0;
    if (!path_size || path_size >= data->d_size || data->d_size - path_size > MAX_BUILD_ID)
        return;
    if (path_size <= sizeof names->link)
        memcpy(names->link, data->d_buf, path_size);
    names->build_id_size = data->d_size - path_size;
    memcpy(names->build_id, (const char *)data->d_buf + path_size, names->build_id_size);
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
