#include "daemon/host/proc.h"

#include "daemon/host/clock.h"
#include "util/clock.h"
#include "util/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    MAX_FILE = 1 << 20
};

static char *path_of(uint32_t pid, const char *name)
{
    return pid == PROC_SELF ? xasprintf("/proc/self/%s", name) : xasprintf("/proc/%u/%s", pid, name);
}

int proc_read_at(int folder, const char *path, struct buffer *text, size_t limit)
{
    buffer_append(text, "", 0);
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    int status = fd < 0 ? -errno : buffer_read(text, fd, limit);
    return status == -EFBIG ? 0 : status;
}

int proc_read(uint32_t pid, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = path_of(pid, name);
    return proc_read_at(AT_FDCWD, path, text, MAX_FILE);
}

static struct stat stat_of(uint32_t pid, const char *name)
{
    AUTO_FREE char *path = path_of(pid, name);
    struct stat file;
    return stat(path, &file) == 0 ? file : (struct stat){0};
}

int proc_visit_numbers(int folder, const char *path, id_visitor *visit, void *context)
{
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    _Alignas(struct dirent64) char entries[8192];
    for (ssize_t size; (size = getdents64(fd, entries, sizeof entries)) > 0;) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            uint32_t id = strtoul(entry->d_name, NULL, 10);
            if (id)
                visit(context, id);
            at += entry->d_reclen;
        }
    }
    return 0;
}

int proc_visit_pids(id_visitor *visit, void *context)
{
    return proc_visit_numbers(AT_FDCWD, "/proc", visit, context);
}

/* The second field is a name that may hold anything, so the count begins at its end. */
uint64_t proc_stat_field(const char *stat, enum stat_field number)
{
    const char *field = strrchr(stat, ')');
    for (unsigned at = 2; field && at < number; at++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

uint32_t proc_last_number(const char *status, const char *key)
{
    const char *line = strstr(status, key);
    const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n")) : NULL;
    return last ? strtoul(last, NULL, 10) : 0;
}

bool proc_read_effective_uid(uint32_t pid, uint32_t *uid)
{
    struct stat folder = stat_of(pid, "");
    *uid = folder.st_uid;
    return folder.st_ino != 0;
}

static uint64_t read_stat_field(uint32_t pid, enum stat_field number)
{
    AUTO_BUFFER struct buffer stat = {0};
    proc_read(pid, "stat", &stat);
    return proc_stat_field(stat.data, number);
}

uint64_t proc_start_ticks(uint32_t pid)
{
    uint64_t ticks = read_stat_field(pid, STAT_START_TIME);
    return ticks ? clock_host_ticks(ticks) : 0;
}

uint32_t proc_parent(uint32_t pid)
{
    return read_stat_field(pid, STAT_PARENT);
}

uint64_t proc_cpu_ns(uint32_t pid)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid((pid_t)pid, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static uint32_t read_status_number(uint32_t pid, const char *key)
{
    AUTO_BUFFER struct buffer status = {0};
    proc_read(pid, "status", &status);
    return proc_last_number(status.data, key);
}

uint32_t proc_inner_pid(uint32_t pid)
{
    return read_status_number(pid, "\nNStgid:");
}

uint32_t proc_process_of_thread(uint32_t tid)
{
    clockid_t only_for_processes;
    return clock_getcpuclockid((pid_t)tid, &only_for_processes) == 0 ? tid : read_status_number(tid, "\nTgid:");
}

uint64_t proc_pid_namespace(uint32_t pid)
{
    return stat_of(pid, "ns/pid").st_ino;
}

struct search {
    uint64_t pid_namespace;
    uint32_t inner_pid, found;
};

static void try_thread(void *context, uint32_t tid)
{
    struct search *search = context;
    if (!search->found && read_status_number(tid, "\nNSpid:") == search->inner_pid)
        search->found = tid;
}

static void try_pid(void *context, uint32_t pid)
{
    struct search *search = context;
    AUTO_FREE char *threads = path_of(pid, "task");
    if (!search->found && proc_pid_namespace(pid) == search->pid_namespace)
        proc_visit_numbers(AT_FDCWD, threads, try_thread, search);
}

uint32_t proc_find_in_namespace(uint64_t pid_namespace, uint32_t inner_pid)
{
    struct search search = {pid_namespace, inner_pid, 0};
    proc_visit_pids(try_pid, &search);
    return search.found;
}

bool proc_is_ours(void)
{
    char pid[16] = "";
    return readlink("/proc/self", pid, sizeof pid - 1) > 0 && strtol(pid, NULL, 10) == getpid();
}

/* These files are read often, and one read gives all of them. */
static uint64_t number_in(int folder, const char *path, bool is_second)
{
    char text[128] = "";
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return 0;
    return strtoull(is_second ? strchrnul(text, ' ') : text, NULL, 10);
}

uint64_t proc_resident_bytes_at(int folder, const char *statm_path)
{
    return number_in(folder, statm_path, true) * (uint64_t)getpagesize();
}

bool proc_has_memory_at(int folder)
{
    errno = 0;
    return number_in(folder, "statm", false) > 0 || is_shortage(-errno);
}

uint64_t proc_own_resident_bytes(void)
{
    return proc_resident_bytes_at(AT_FDCWD, "/proc/self/statm");
}

uint64_t proc_max_sample_rate(void)
{
    return number_in(AT_FDCWD, "/proc/sys/kernel/perf_event_max_sample_rate", false);
}

int proc_perf_event_paranoid(void)
{
    return (int)number_in(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", false);
}

struct fd_path proc_path_of_fd(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int proc_reopen_if_regular(int handle, struct stat *file)
{
    if (fstat(handle, file) != 0)
        return -errno;
    if (!S_ISREG(file->st_mode))
        return -EINVAL;
    int fd = open(proc_path_of_fd(handle).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd < 0 ? -errno : fd;
}

bool is_shortage(int status)
{
    return status == -EMFILE || status == -ENFILE || status == -ENOMEM;
}
