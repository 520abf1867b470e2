#include "daemon/host/task.h"

#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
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
    process->status_file = process->folder < 0 ? -1 : openat(process->folder, "status", O_PATH | O_CLOEXEC);
    int failure = process->status_file < 0 && (errno == EMFILE || errno == ENFILE) ? errno : ESRCH;
    /* It still runs after the folder was opened, so all descriptors are of one process. */
    if (process->status_file >= 0 && task_read_users(process, &process->users) && !task_has_exited(process))
        return process;
    task_release(process);
    errno = failure;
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
    close_at_scope_end(&process->status_file);
    close_at_scope_end(&process->memory_fd);
    free(process);
}

bool task_has_exited(const struct task *process)
{
    return poll(&(struct pollfd){process->pidfd, POLLIN, 0}, 1, 0) > 0;
}

bool task_was_replaced(const struct task *process)
{
    /* Signal 0 sends nothing. It fails with ESRCH once the process has been reaped, which frees its pid. */
    if (syscall(SYS_pidfd_send_signal, process->pidfd, 0, NULL, 0) == 0 || errno != ESRCH)
        return false;
    AUTO_CLOSE int successor = (int)syscall(SYS_pidfd_open, process->pid, 0);
    return successor >= 0;
}

void task_visit_threads(const struct task *process, id_visitor *visit, void *context)
{
    proc_visit_numbers(process->folder, "task", visit, context);
}

void task_read_thread_name(const struct task *process, uint32_t tid, char *name, size_t name_size)
{
    AUTO_FREE char *path = xasprintf("task/%u/comm", tid);
    AUTO_BUFFER struct buffer text = {0};
    proc_read_at(process->folder, path, &text, name_size);
    snprintf(name, name_size, "%.*s", (int)strcspn(text.data, "\n"), text.data);
}

uint64_t task_resident_bytes(const struct task *process)
{
    return proc_resident_bytes_at(process->folder, "statm");
}

bool task_has_memory(const struct task *process)
{
    return proc_has_memory_at(process->folder);
}

int task_stat_executable(const struct task *process, struct stat *file)
{
    return fstatat(process->folder, "exe", file, 0) == 0 ? 0 : -errno;
}

int task_open_root(const struct task *process)
{
    return openat(process->folder, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
}
