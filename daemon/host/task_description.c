/* What /proc tells of a VM's process. */
#include "daemon/host/task.h"

#include "daemon/host/clock.h"
#include "util/clock.h"
#include "util/memory.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <zlib.h>

enum {
    MAX_FILE = 1 << 20,
    CONTAINER_ID_LENGTH = 64,
    SHORT_CONTAINER_ID_LENGTH = 12,
};

#define LABELS_VARIABLE "ST_SPY_LABELS="
#define LDD_VARIABLE "LD_TRACE_LOADED_OBJECTS="

/* A description is kept for as long as the VM runs, so one that a shortage has left a gap in must not be used. */
struct description {
    const struct task *task;
    struct vm_info *info;
    int shortage;
};

static void read_file(struct description *description, int folder, const char *path, struct buffer *text, size_t limit)
{
    int status = proc_read_at(folder, path, text, limit);
    if (is_shortage(status))
        description->shortage = status;
}

/* The id is the same for a later daemon. An exec moves the stack, and so starts a new run. */
static void describe_run(struct description *description, const char *own_stat)
{
    const struct task *task = description->task;
    struct vm_info *info = description->info;
    AUTO_BUFFER struct buffer first_thread = {0};
    AUTO_FREE char *path = xasprintf("task/%u/stat", task->pid);
    read_file(description, task->folder, path, &first_thread, MAX_FILE);
    uint64_t start_ticks = clock_host_ticks(proc_stat_field(first_thread.data, STAT_START_TIME));
    info->started_ns = clock_before(steady_ns(), clock_age_of(start_ticks));

    struct stat executable = {0};
    task_stat_executable(task, &executable);
    AUTO_BUFFER struct buffer run = {0};
    read_file(description, AT_FDCWD, "/proc/sys/kernel/random/boot_id", &run, MAX_FILE);
    buffer_printf(&run, "%lu %lu", proc_stat_field(own_stat, STAT_START_OF_STACK), executable.st_ino);
    snprintf(info->id, sizeof info->id, "vm-%u-%lx%08lx", task->pid, start_ticks,
             crc32_z(0, (const Bytef *)run.data, run.size));
}

static void describe_ancestors(struct description *description, const char *own_stat)
{
    struct vm_info *info = description->info;
    uint32_t pid = proc_stat_field(own_stat, STAT_PARENT);
    while (pid && info->ancestor_count < VM_MAX_ANCESTORS) {
        info->ancestors[info->ancestor_count++] = pid;
        AUTO_BUFFER struct buffer stat = {0};
        AUTO_FREE char *path = xasprintf("/proc/%u/stat", pid);
        read_file(description, AT_FDCWD, path, &stat, MAX_FILE);
        pid = proc_stat_field(stat.data, STAT_PARENT);
    }
}

static void describe_namespace(const struct task *task, const char *status, struct vm_info *info)
{
    info->inner_pid = proc_last_number(status, "\nNStgid:") ?: task->pid;
    struct stat file;
    if (fstatat(task->folder, "ns/pid", &file, 0) == 0)
        info->pid_namespace = file.st_ino;
}

/* Docker, Podman and Kubernetes put the container's id into its cgroup's path. */
static void describe_container(struct description *description)
{
    const struct task *task = description->task;
    struct vm_info *info = description->info;
    AUTO_BUFFER struct buffer groups = {0};
    read_file(description, task->folder, "cgroup", &groups, MAX_FILE);
    for (const char *at = groups.data; *at; at++) {
        size_t length = strspn(at, "0123456789abcdef");
        if (length == CONTAINER_ID_LENGTH)
            snprintf(info->container, sizeof info->container, "%.*s", SHORT_CONTAINER_ID_LENGTH, at);
        at += length ? length - 1 : 0;
    }
    uint64_t own = proc_pid_namespace(PROC_SELF);
    if (!info->container[0] && own && own != info->pid_namespace)
        snprintf(info->container, sizeof info->container, "pid:[%lu]", info->pid_namespace);
}

/* Squeak's launcher runs ldd on the VM, which has the loader map it twice and never run it. Returns false for those. */
static bool describe_command(struct description *description)
{
    const struct task *task = description->task;
    struct vm_info *info = description->info;
    char path[PATH_MAX] = "";
    if (readlinkat(task->folder, "exe", path, sizeof path - 1) > 0)
        text_copy_clean(info->executable, sizeof info->executable, path);

    AUTO_BUFFER struct buffer line = {0};
    read_file(description, task->folder, "cmdline", &line, sizeof info->command_line);
    for (size_t at = 0, length; at < line.size; at += length + 1) {
        const char *argument = line.data + at, *ending = strrchr(argument, '.');
        length = strlen(argument);
        if (!info->image[0] && ending && strncmp(ending, ".image", strlen(".image")) == 0) {
            /* An image of Pharo may be a folder, whose name a shell completes with a slash. */
            const char *end = ending + strlen(".image");
            AUTO_FREE char *name = xasprintf("%.*s", (int)(end - argument), argument);
            text_copy_clean(info->image, sizeof info->image, end[strspn(end, "/")] ? "" : name);
        }
        if (at + length + 1 < line.size)
            line.data[at + length] = ' ';
    }
    text_copy_clean(info->command_line, sizeof info->command_line, line.data);

    const char *arguments = strchr(line.data, ' ');
    bool runs = !(strstr(path, "/ld-") && arguments && strncmp(arguments, " --verify ", strlen(" --verify ")) == 0);
    AUTO_BUFFER struct buffer variables = {0};
    read_file(description, task->folder, "environ", &variables, MAX_FILE);
    for (size_t at = 0; at < variables.size; at += strlen(variables.data + at) + 1) {
        if (strncmp(variables.data + at, LABELS_VARIABLE, strlen(LABELS_VARIABLE)) == 0)
            text_copy_clean(info->labels, sizeof info->labels, variables.data + at + strlen(LABELS_VARIABLE));
        runs &= strncmp(variables.data + at, LDD_VARIABLE, strlen(LDD_VARIABLE)) != 0;
    }
    return runs;
}

/* From vfork(), posix_spawn() or system() until its exec, a VM's child lives in the VM's memory. */
static bool borrows_memory(const struct vm_info *info)
{
    return info->ancestor_count && syscall(SYS_kcmp, info->pid, info->ancestors[0], KCMP_VM, 0, 0) == 0;
}

int task_describe(const struct task *task, struct vm_info *info)
{
    struct description description = {task, info, 0};
    AUTO_BUFFER struct buffer stat = {0};
    AUTO_BUFFER struct buffer status = {0};
    read_file(&description, task->folder, "stat", &stat, MAX_FILE);
    read_file(&description, task->folder, "status", &status, MAX_FILE);
    if (!stat.size || !status.size)
        return description.shortage ?: -ESRCH;
    /* The kernel maps the executable first, and sets up the stack and the arguments afterwards. */
    if (!proc_stat_field(stat.data, STAT_START_OF_CODE))
        return task_has_memory(task) ? -EAGAIN : -ESRCH;
    info->pid = task->pid;
    describe_ancestors(&description, stat.data);
    info->uid = task->users.owner;
    user_name_of(task->users.effective, info->user, sizeof info->user);
    describe_namespace(task, status.data, info);
    describe_container(&description);
    describe_run(&description, stat.data);
    bool runs = describe_command(&description) && !borrows_memory(info);
    return description.shortage ?: runs ? 0 : -ESRCH;
}
