#include "daemon/serve/process.h"

#include "util/buffer.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    MAX_PROC_FILE = 1 << 20,
    STAT_FIELD_NAME = 2,
    STAT_FIELD_START_TIME = 22,
};

static int read_proc_file(uint32_t pid, const char *name, struct buffer *text)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/%s", pid, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && buffer_read(text, fd, MAX_PROC_FILE) == 0 && text->size ? 0 : -ESRCH;
}

static int stat_proc_file(uint32_t pid, const char *name, struct stat *status)
{
    AUTO_FREE char *path = xasprintf("/proc/%u/%s", pid, name);
    return stat(path, status) == 0 ? 0 : -ESRCH;
}

static int read_name_and_start(uint32_t pid, struct process *process)
{
    AUTO_BUFFER struct buffer text = {0};
    if (read_proc_file(pid, "stat", &text) < 0)
        return -ESRCH;
    /* The name may itself hold spaces and parentheses. */
    char *name = strchr(text.data, '('), *field = strrchr(text.data, ')');
    if (!name || !field)
        return -ESRCH;
    *field = '\0';
    text_copy_clean(process->name, sizeof process->name, name + 1);
    for (int number = STAT_FIELD_NAME; field && number < STAT_FIELD_START_TIME; number++)
        field = strchr(field + 1, ' ');
    if (!field)
        return -ESRCH;
    process->start_ticks = strtoull(field, NULL, 10);
    return 0;
}

int process_open(struct process *process, uint32_t pid)
{
    struct process found = {.pidfd = (int)syscall(SYS_pidfd_open, pid, 0), .pid = pid};
    if (found.pidfd < 0)
        return errno == EMFILE || errno == ENFILE ? -errno : -ESRCH;
    /* If it still runs afterwards, what was read under its pid is its own. */
    struct stat status;
    if (stat_proc_file(pid, "status", &status) < 0 || read_name_and_start(pid, &found) < 0 ||
        process_has_exited(&found)) {
        process_close(&found);
        return -ESRCH;
    }
    found.uid = status.st_uid;
    *process = found;
    return 0;
}

void process_close(struct process *process)
{
    if (process->pidfd >= 0)
        close(take_fd(&process->pidfd));
}

bool process_has_exited(const struct process *process)
{
    struct pollfd exit_event = {.fd = process->pidfd, .events = POLLIN};
    return poll(&exit_event, 1, 0) > 0;
}

bool process_was_replaced(const struct process *process)
{
    /* Signal 0 sends nothing. It fails with ESRCH once the process has been reaped, which frees its pid. */
    if (syscall(SYS_pidfd_send_signal, process->pidfd, 0, NULL, 0) == 0 || errno != ESRCH)
        return false;
    AUTO_CLOSE int successor = (int)syscall(SYS_pidfd_open, process->pid, 0);
    return successor >= 0;
}

uint64_t process_age_ns(const struct process *process)
{
    uint64_t started = process->start_ticks * (NS_PER_S / sysconf(_SC_CLK_TCK)), now = clock_ns(CLOCK_BOOTTIME);
    return now > started ? now - started : 0;
}

uint64_t process_start_ticks(uint32_t pid)
{
    struct process process;
    return read_name_and_start(pid, &process) == 0 ? process.start_ticks : 0;
}

uint64_t process_pid_namespace(uint32_t pid)
{
    struct stat status;
    return stat_proc_file(pid, "ns/pid", &status) == 0 ? status.st_ino : 0;
}

static uint32_t innermost_pid(uint32_t pid)
{
    AUTO_BUFFER struct buffer text = {0};
    char *line = read_proc_file(pid, "status", &text) == 0 ? strstr(text.data, "\nNSpid:\t") : NULL;
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    return strtoul(strrchr(line, '\t'), NULL, 10);
}

uint32_t process_find_in_namespace(uint64_t pid_namespace, uint32_t inner_pid)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return 0;
    uint32_t found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(proc));) {
        uint32_t pid = strtoul(entry->d_name, NULL, 10);
        if (pid && process_pid_namespace(pid) == pid_namespace && innermost_pid(pid) == inner_pid)
            found = pid;
    }
    closedir(proc);
    return found;
}
