#include "client/launch.h"

#include "client/caller.h"
#include "client/signals.h"
#include "util/array.h"
#include "util/buffer.h"
#include "util/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define TERMINATE_PATIENCE_NS (5 * NS_PER_S)

enum {
    SHOWN_CAPTURE_SIZE = 16384,
    KILLED_STATUS_BASE = 128,
};

struct process {
    pid_t pid, parent;
};

typedef ARRAY(struct process) process_array;

/* Descriptors are given out from the lowest free one, so all of ours are within this. */
static bool is_inherited[1024];

void launch_note_inherited_descriptors(void)
{
    for (size_t fd = 0; fd < COUNT_OF(is_inherited); fd++)
        is_inherited[fd] = fcntl((int)fd, F_GETFD) >= 0;
}

/* libcurl's sockets stay open across exec, and under sudo the daemon takes one of them for root. */
static void hide_own_descriptors(void)
{
    for (size_t fd = STDERR_FILENO + 1; fd < COUNT_OF(is_inherited); fd++) {
        if (!is_inherited[fd])
            fcntl((int)fd, F_SETFD, FD_CLOEXEC);
    }
}

static int redirect(const struct launch *launch, enum launch_output output)
{
    if (output == LAUNCH_TO_STDERR)
        return dup2(STDERR_FILENO, STDOUT_FILENO);
    if (output == LAUNCH_SHARED)
        return 0;
    if (output == LAUNCH_DETACHED && dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0)
        return -1;
    return dup2(launch->capture_fd, STDOUT_FILENO) < 0 ? -1 : dup2(launch->capture_fd, STDERR_FILENO);
}

/* A failure goes back through the pipe, which a successful exec closes. */
__attribute__((noreturn)) static void run_child(const struct launch *launch, char **command, enum launch_output output,
                                                int report_fd)
{
    signals_restore();
    hide_own_descriptors();
    int code = redirect(launch, output) < 0 ? errno : -caller_become();
    if (code == 0) {
        execvp(command[0], command);
        code = errno;
    }
    _exit(write(report_fd, &code, sizeof code) < 0 ? 126 : 127);
}

static int open_capture_file(void)
{
    char path[] = "/tmp/st-spyctl-XXXXXX";
    int fd = mkostemp(path, O_APPEND | O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

int launch_start(struct launch *launch, char **command, enum launch_output output, pid_t unrelated_child,
                 struct error *error)
{
    *launch = (struct launch){.name = command[0], .unrelated_child = unrelated_child, .capture_fd = -1};
    int report[2];
    if ((output >= LAUNCH_CAPTURED && (launch->capture_fd = open_capture_file()) < 0) ||
        prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || pipe2(report, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot prepare to run %s: %s", command[0], strerror(errno));

    pid_t pid = fork();
    if (pid == 0)
        run_child(launch, command, output, report[1]);
    int code = pid < 0 ? errno : 0;
    close(report[1]);
    if (pid > 0 && TEMP_FAILURE_RETRY(read(report[0], &code, sizeof code)) > 0)
        waitpid(pid, NULL, 0);
    close(report[0]);

    uid_t uid;
    gid_t gid;
    bool has_other_path = code == ENOENT && !strchr(command[0], '/') && caller_used_sudo(&uid, &gid);
    if (code == ENOENT && *command[0] && !command[0][strspn(command[0], "0123456789")])
        return error_set(error, -code, "cannot run %s: there is no such program; for a running VM, write --pid %s",
                         command[0], command[0]);
    if (code)
        return error_set(error, -code, "cannot run %s: %s%s", command[0], strerror(code),
                         has_other_path ? "; sudo has a PATH of its own, so give the whole path" : "");
    launch->pid = pid;
    return 0;
}

void launch_update(struct launch *launch)
{
    int status;
    for (pid_t pid; launch->pid && (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (pid == launch->pid && !launch->has_exited) {
            launch->has_exited = true;
            launch->was_interrupted = signals_ask_to_stop();
            launch->exit_status = WIFSIGNALED(status) ? KILLED_STATUS_BASE + WTERMSIG(status) : WEXITSTATUS(status);
        }
    }
}

/* 0 for a process that has ended. */
static pid_t parent_of(pid_t pid)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/stat", pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER struct buffer line = {0};
    /* The line is "PID (NAME) STATE PARENT ...", and the name may hold anything. */
    const char *name_end = fd >= 0 && buffer_read(&line, fd, 4096) == 0 ? strrchr(line.data, ')') : NULL;
    return name_end && strlen(name_end) > 4 && name_end[2] != 'Z' ? (pid_t)strtol(name_end + 4, NULL, 10) : 0;
}

static process_array find_descendants(const struct launch *launch)
{
    process_array all = {0}, found = {0};
    DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != launch->unrelated_child && pid != getpid())
            ARRAY_PUSH(&all, (struct process){pid, parent_of(pid)});
    }
    if (proc)
        closedir(proc);
    for (size_t i = 0; i <= found.count; i++) {
        pid_t parent = i ? found.items[i - 1].pid : getpid();
        ARRAY_FOREACH (process, &all) {
            if (process->parent == parent)
                ARRAY_PUSH(&found, *process);
        }
    }
    ARRAY_FREE(&all);
    return found;
}

static size_t signal_descendants(const struct launch *launch, int number)
{
    process_array found = find_descendants(launch);
    ARRAY_FOREACH (process, &found)
        kill(process->pid, number);
    free(found.items);
    return found.count;
}

bool launch_has_processes(const struct launch *launch)
{
    return signal_descendants(launch, 0) > 0;
}

static void terminate(struct launch *launch)
{
    uint64_t deadline = monotonic_ns() + TERMINATE_PATIENCE_NS;
    signal_descendants(launch, SIGTERM);
    while (launch_has_processes(launch)) {
        if (monotonic_ns() > deadline) {
            log_warning("%s (pid %d), or something that it started, did not end on TERM and is left running",
                        launch->name, launch->pid);
            break;
        }
        signals_sleep(20);
    }
    launch_update(launch);
}

static void show_captured(const struct launch *launch)
{
    char text[SHOWN_CAPTURE_SIZE];
    off_t end = launch->capture_fd >= 0 ? lseek(launch->capture_fd, 0, SEEK_END) : 0;
    if (end <= 0)
        return;
    ssize_t size =
        pread(launch->capture_fd, text, sizeof text, end > SHOWN_CAPTURE_SIZE ? end - SHOWN_CAPTURE_SIZE : 0);
    log_info("the last output of %s:", launch->name);
    fwrite(text, 1, size > 0 ? size : 0, stderr);
}

int launch_finish(struct launch *launch, bool should_end)
{
    if (!launch->pid)
        return 0;
    if (!should_end && !launch->has_exited && !signals_ask_to_stop())
        log_info("waiting for %s to end", launch->name);
    for (; !should_end && !launch->has_exited && !signals_ask_to_stop(); launch_update(launch))
        signals_sleep(100);

    int status = launch->has_exited && !launch->was_interrupted ? launch->exit_status : 0;
    if (should_end || signals_ask_to_stop())
        terminate(launch);
    if (status != 0)
        show_captured(launch);
    return status;
}
