#include "daemon/host/mapped_code.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>

enum {
    MAX_MAPS_BYTES = 16 << 20,
    MAX_CODE_MAPPINGS = 1024,
};

/* START-END PERMISSIONS OFFSET DEVICE INODE PATH */
static bool parse_code_mapping(char *line, struct mapped_file *mapping)
{
    char *next;
    mapping->start = strtoull(line, &next, 16);
    mapping->end = *next == '-' ? strtoull(next + 1, &next, 16) : 0;
    if (strnlen(next, 6) < 6 || next[3] != 'x')
        return false;
    mapping->offset = strtoull(next + 6, &next, 16);
    u64 major = strtoull(next, &next, 16);
    if (*next != ':')
        return false;
    mapping->device = makedev(major, strtoull(next + 1, &next, 16));
    mapping->inode = strtoull(next, &next, 10);
    mapping->path = next + strspn(next, " ");

    static const char deleted[] = " (deleted)";
    size_t length = strlen(next);
    if (length >= strlen(deleted) && strcmp(next + length - strlen(deleted), deleted) == 0)
        next[length - strlen(deleted)] = '\0';
    return true;
}

int mapped_code_read(struct mapped_code *code, const struct task *task)
{
    *code = (struct mapped_code){0};
    int status = proc_read_at(task->folder, "maps", &code->text, MAX_MAPS_BYTES);
    if (status < 0 || code->text.size == 0)
        return status < 0 ? status : -ESRCH;
    for (char *rest = code->text.data, *line; code->files.count < MAX_CODE_MAPPINGS && (line = strsep(&rest, "\n"));) {
        struct mapped_file file;
        if (parse_code_mapping(line, &file))
            ARRAY_PUSH(&code->files, file);
    }
    return 0;
}

void mapped_code_free(struct mapped_code *code)
{
    ARRAY_FREE(&code->files);
    buffer_free(&code->text);
}

bool mapped_file_is_vdso(const struct mapped_file *file)
{
    return strcmp(file->path, "[vdso]") == 0;
}

int mapped_file_locate(const struct mapped_file *file, const struct task *task)
{
    char link[64];
    snprintf(link, sizeof link, "map_files/%llx-%llx", file->start, file->end);
    return openat(task->folder, link, O_PATH | O_CLOEXEC);
}
