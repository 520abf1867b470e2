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

static int open_folder(uint32_t id)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%u", id);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

static int open_files(struct task *task)
{
    if ((task->pidfd = (int)syscall(SYS_pidfd_open, task->pid, 0)) < 0 || (task->folder = open_folder(task->pid)) < 0 ||
        (task->ns_folder = openat(task->folder, "ns", O_PATH | O_CLOEXEC)) < 0)
        return -errno;
    return task_read_users(task, &task->users);
}

struct task *task_open(uint32_t pid)
{
    struct task *task = xcalloc(1, sizeof *task);
    task->memory.read = read_memory;
    task->references = 1;
    task->pid = pid;
    task->folder = task->ns_folder = task->memory_fd = -1;
    int status = open_files(task);
    /* If the process still runs after its folder was opened, then all descriptors are of that one process. */
    if (status == 0 && !task_has_exited(task))
        return task;
    task_release(task);
    errno = is_shortage(status) ? -status : ESRCH;
    return NULL;
}

struct thread_search {
    uint32_t pid, found;
};

/* Threads are listed oldest first, and the oldest is likely to last. */
static void note_first_later_thread(void *context, uint32_t tid)
{
    struct thread_search *search = context;
    if (!search->found && tid != search->pid)
        search->found = tid;
}

int task_move_to_live_thread(const struct task *task)
{
    if (task_has_memory(task))
        return -EALREADY;
    struct thread_search search = {task->pid, 0};
    AUTO_FREE char *threads = xasprintf("/proc/%u/task", task->pid);
    int status = proc_visit_numbers(AT_FDCWD, threads, note_first_later_thread, &search);
    if (!search.found)
        return is_shortage(status) ? status : -ESRCH;
    AUTO_CLOSE int folder = open_folder(search.found);
    AUTO_CLOSE int ns_folder = folder < 0 ? -1 : openat(folder, "ns", O_PATH | O_CLOEXEC);
    /* Either id may have passed to another process meanwhile. */
    AUTO_FREE char *member = xasprintf("task/%u", task->pid);
    struct stat file;
    if (ns_folder < 0 || fstatat(folder, member, &file, 0) != 0)
        return is_shortage(-errno) ? -errno : -ESRCH;
    if (task_has_exited(task))
        return -ESRCH;
    /* Until `folder` has moved too, the task has no memory, and its owner is not judged anew. */
    return dup3(ns_folder, task->ns_folder, O_CLOEXEC) < 0 || dup3(folder, task->folder, O_CLOEXEC) < 0 ? -EMFILE : 0;
}

int task_open_memory(struct task *task)
{
    task->memory_fd = openat(task->folder, "mem", O_RDONLY | O_CLOEXEC);
    return task->memory_fd < 0 ? -errno : 0;
}

bool task_memory_is_gone(const struct task *task, uint64_t mapped_address)
{
    char byte;
    return pread(task->memory_fd, &byte, 1, (off_t)mapped_address) == 0;
}

struct task *task_hold(struct task *task)
{
    task->references++;
    return task;
}

void task_release(struct task *task)
{
    if (!task || atomic_fetch_sub(&task->references, 1) > 1)
        return;
    close_at_scope_end(&task->pidfd);
    close_at_scope_end(&task->folder);
    close_at_scope_end(&task->ns_folder);
    close_at_scope_end(&task->memory_fd);
    free(task);
}

bool task_has_exited(const struct task *task)
{
    return poll(&(struct pollfd){task->pidfd, POLLIN, 0}, 1, 0) > 0;
}

bool task_was_replaced(const struct task *task)
{
    /* Signal 0 sends nothing. It fails with ESRCH once the process has been reaped, which frees its pid. */
    if (syscall(SYS_pidfd_send_signal, task->pidfd, 0, NULL, 0) == 0 || errno != ESRCH)
        return false;
    AUTO_CLOSE int successor = (int)syscall(SYS_pidfd_open, task->pid, 0);
    return successor >= 0;
}

int task_visit_threads(const struct task *task, id_visitor *visit, void *context)
{
    return proc_visit_numbers(task->folder, "task", visit, context);
}

void task_read_thread_name(const struct task *task, uint32_t tid, char *name, size_t name_size)
{
    AUTO_FREE char *path = xasprintf("task/%u/comm", tid);
    AUTO_BUFFER struct buffer text = {0};
    proc_read_at(task->folder, path, &text, name_size);
    snprintf(name, name_size, "%.*s", (int)strcspn(text.data, "\n"), text.data);
}

uint64_t task_resident_bytes(const struct task *task)
{
    return proc_resident_bytes_at(task->folder, "statm");
}

bool task_has_memory(const struct task *task)
{
    return proc_has_memory_at(task->folder);
}

int task_stat_executable(const struct task *task, struct stat *file)
{
    return fstatat(task->folder, "exe", file, 0) == 0 ? 0 : -errno;
}

int task_open_root(const struct task *task)
{
    return openat(task->folder, "root", O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int task_open_user_namespace(const struct task *task)
{
    return openat(task->folder, "ns/user", O_RDONLY | O_CLOEXEC);
}
