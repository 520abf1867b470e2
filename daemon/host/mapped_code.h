/* The executable mappings of a process, from /proc/PID/maps. Every call may block. */
#pragma once

#include "daemon/host/task.h"
#include "util/array.h"

struct mapped_file {
    u64 start, end, offset;
    u64 device, inode; /* inode 0: no file */
    const char *path;
};

struct mapped_code {
    ARRAY(struct mapped_file) files; /* ascending */
    struct buffer text;              /* which their paths point into */
};

/* Free `code` even after a failure. */
int mapped_code_read(struct mapped_code *code, const struct task *task);
void mapped_code_free(struct mapped_code *code);

bool mapped_file_is_vdso(const struct mapped_file *file);

/* An O_PATH descriptor of the very file that is mapped, even if it was deleted or replaced, or is in another mount
 * namespace; or -1 with errno. */
int mapped_file_locate(const struct mapped_file *file, const struct task *task);
