#include "daemon/push/cursor.h"

#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define FILE_NAME "push.cursor"
#define VERSION "1"
#define NO_VM "-"

enum {
    /* One line of fixed size, rewritten in place: it lies within one sector, and a full disk still has room for it. */
    LINE_SIZE = 128,
};

static bool parse(struct cursor *cursor, char *line)
{
    uint64_t *numbers[] = {&cursor->from_ns, &cursor->to_ns, &cursor->stacks_done, &cursor->requests_done};
    if (strcmp(strsep(&line, " "), VERSION) != 0 || !line)
        return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        char *end;
        *numbers[i] = strtoull(line, &end, 10);
        if (end == line || *end != ' ')
            return false;
        line = end + 1;
    }
    const char *id = strsep(&line, " \n");
    snprintf(cursor->vm_id, sizeof cursor->vm_id, "%s", strcmp(id, NO_VM) == 0 ? "" : id);
    return *id && (!cursor->to_ns || cursor->to_ns > cursor->from_ns);
}

static int open_file(const char *state_dir)
{
    AUTO_FREE char *path = xasprintf("%s/" FILE_NAME, state_dir);
    return open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

bool cursor_exists(const char *state_dir)
{
    AUTO_FREE char *path = xasprintf("%s/" FILE_NAME, state_dir);
    return access(path, F_OK) == 0;
}

int cursor_load(struct cursor *cursor, const char *state_dir, uint64_t now_ns, struct error *error)
{
    AUTO_CLOSE int fd = open_file(state_dir);
    char line[LINE_SIZE + 1] = {0};
    ssize_t size = fd < 0 ? -1 : pread(fd, line, LINE_SIZE, 0);
    if (size < 0)
        return error_set(error, -errno, "cannot open %s/" FILE_NAME ": %s", state_dir, strerror(errno));
    if (size != LINE_SIZE || !parse(cursor, line)) {
        if (size)
            log_warning("%s/" FILE_NAME " is damaged, so the push starts from now", state_dir);
        *cursor = (struct cursor){.from_ns = now_ns};
    }
    return 0;
}

int cursor_save(const struct cursor *cursor, const char *state_dir, bool is_durable)
{
    AUTO_FREE char *fields =
        xasprintf(VERSION " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s", cursor->from_ns, cursor->to_ns,
                  cursor->stacks_done, cursor->requests_done, *cursor->vm_id ? cursor->vm_id : NO_VM);
    AUTO_FREE char *line = xasprintf("%-*s\n", LINE_SIZE - 1, fields);
    AUTO_CLOSE int fd = open_file(state_dir);
    ssize_t size = fd < 0 ? -1 : pwrite(fd, line, LINE_SIZE, 0);
    if (size == LINE_SIZE && is_durable)
        size = fdatasync(fd) < 0 ? -1 : size;
    return size < 0 ? -errno : size == LINE_SIZE ? 0 : -ENOSPC;
}
