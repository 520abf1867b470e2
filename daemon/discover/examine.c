#include "daemon/discover/examine.h"

#include "util/clock.h"

#include <errno.h>
#include <sys/sysmacros.h>

enum {
    MAX_MAPS_BYTES = 16 << 20,
    MAX_CODE_MAPPINGS = 1024,
};

struct code_mapping {
    struct mapped_file file;
    u64 device, inode;
};

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool parse_code_mapping(char *line, struct code_mapping *mapping)
{
    char *next;
    mapping->file.start = strtoull(line, &next, 16);
    mapping->file.end = *next == '-' ? strtoull(next + 1, &next, 16) : 0;
    if (strnlen(next, 6) < 6 || next[3] != 'x')
        return false;
    mapping->file.offset = strtoull(next + 6, &next, 16);
    u64 major = strtoull(next, &next, 16);
    if (*next != ':')
        return false;
    mapping->device = makedev(major, strtoull(next + 1, &next, 16));
    mapping->inode = strtoull(next, &next, 10);
    mapping->file.path = next + strspn(next, " ");

    static const char deleted[] = " (deleted)";
    size_t length = strlen(next);
    if (length >= strlen(deleted) && strcmp(next + length - strlen(deleted), deleted) == 0)
        next[length - strlen(deleted)] = '\0';
    return true;
}

static struct mapping resolve(struct catalog *catalog, const struct task *process, const struct mapped_file *file,
                              struct binary *known_vm, bool is_vm_file)
{
    struct mapping mapping = {.start = file->start, .end = file->end};
    if (known_vm && mapped_file_is(process, file, known_vm))
        mapping.binary = binary_hold(known_vm);
    else if (known_vm || is_vm_file)
        mapping.binary = catalog_binary(catalog, process, file);
    else
        mapping.binary = catalog_known_binary(catalog, process, file);
    if (mapping.binary && !binary_bias(mapping.binary, file->start, file->end, file->offset, &mapping.bias)) {
        binary_release(mapping.binary);
        mapping.binary = NULL;
    }
    return mapping;
}

int examine_process(struct catalog *catalog, const struct task *process, struct examination *examination)
{
    struct address_space **space = &examination->space;
    u64 taken_ns = monotonic_ns();
    AUTO_BUFFER struct buffer maps = {0};
    int failure = task_read_file(process, "maps", &maps, MAX_MAPS_BYTES);
    if (failure < 0 || maps.size == 0)
        return failure < 0 ? failure : -ESRCH;

    ARRAY(struct code_mapping) code = {0};
    bool is_vm = false;
    u64 vm_start = 0;
    for (char *rest = maps.data, *line; code.count < MAX_CODE_MAPPINGS && (line = strsep(&rest, "\n"));) {
        struct code_mapping mapping;
        if (!parse_code_mapping(line, &mapping))
            continue;
        ARRAY_PUSH(&code, mapping);
        int verdict = is_vm ? true : catalog_is_vm(catalog, process, &mapping.file);
        if (verdict == 0)
            ARRAY_PUSH(&examination->plain_files,
                       (struct plain_file){mapping.file.start, mapping.device, mapping.inode});
        if (!is_vm)
            vm_start = mapping.file.start;
        is_vm = verdict > 0;
        failure = verdict < 0 && verdict != -ENOEXEC ? verdict : failure;
    }

    if (is_vm) {
        *space = xmemdup(&(struct address_space){.taken_ns = taken_ns}, sizeof **space);
        ARRAY_FOREACH (mapping, &code) {
            struct mapping resolved =
                resolve(catalog, process, &mapping->file, examination->known_vm, mapping->file.start == vm_start);
            /* A file that was not read is unknown code, not generated code. */
            if (resolved.binary || (mapping->inode == 0 && !mapped_file_is_vdso(&mapping->file)))
                ARRAY_PUSH(&(*space)->mappings, resolved);
        }
        /* It exited meanwhile, and some of its files were out of reach. */
        if (!address_space_vm(*space)) {
            address_space_free(*space);
            *space = NULL;
        }
    }
    ARRAY_FREE(&code);
    return *space ? 0 : is_vm ? -ESRCH : failure;
}
