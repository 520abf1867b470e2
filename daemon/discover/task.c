#include "daemon/discover/task.h"

#include "util/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>

/* Through the descriptor, which needs no capability after it is open, and cannot reach a later owner of the pid. */
static bool read_memory(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    return pread(((struct task *)memory)->memory_fd, to, size, (off_t)address) == (ssize_t)size;
}

struct task *task_open(uint32_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u", pid);
    struct task *process = xcalloc(1, sizeof *process);
    process->memory.read = read_memory;
    process->references = 1;
    process->pid = pid;
    process->memory_fd = -1;
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    process->folder = process->pidfd < 0 ? -1 : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Still running after the folder was opened, so both are of one process. */
    if (process->folder >= 0 && task_read_users(process, &process->users) && !task_has_exited(process))
        return process;
    task_release(process);
    return NULL;
}

int task_open_memory(struct task *process)
{
    process->memory_fd = openat(process->folder, "mem", O_RDONLY | O_CLOEXEC);
    return process->memory_fd < 0 ? -errno : 0;
}

struct task *task_hold(struct task *process)
{
    process->references++;
    return process;
}

void task_release(struct task *process)
{
    if (!process || atomic_fetch_sub(&process->references, 1) > 1)
        return;
    close_at_scope_end(&process->pidfd);
    close_at_scope_end(&process->folder);
    close_at_scope_end(&process->memory_fd);
    free(process);
}

bool task_has_exited(const struct task *process)
{
    return poll(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, 0) > 0;
}

int task_read_file(const struct task *process, const char *name, struct buffer *text, size_t limit)
{
    buffer_append(text, "", 0);
    AUTO_CLOSE int fd = openat(process->folder, name, O_RDONLY | O_CLOEXEC);
    int status = fd < 0 ? -errno : buffer_read(text, fd, limit);
    return status == -EFBIG ? 0 : status;
}

void visit_numbered_entries(int folder, const char *path, void (*visit)(void *context, uint32_t id), void *context)
{
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _Alignas(struct dirent64) char entries[8192];
    for (ssize_t size; fd >= 0 && (size = getdents64(fd, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            uint32_t id = strtoul(entry->d_name, NULL, 10);
            if (id)
                visit(context, id);
            at += entry->d_reclen;
        }
    }
}
