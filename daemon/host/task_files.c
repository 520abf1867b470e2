/* The files of a process, and its rights to them. Nothing here looks a name up in the process's file systems. */
#include "daemon/host/task.h"

#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_STATUS_BYTES = 64 * 1024,
    SEARCHED_DESCRIPTORS = 128, /* a process opens its lasting files first */
};

int task_read_rights(const struct task *task, struct task_rights *rights)
{
    AUTO_BUFFER struct buffer status = {0};
    int result = proc_read_at(task->folder, "status", &status, MAX_STATUS_BYTES);
    char *next = strstr(status.data, "\nGroups:");
    const char *capabilities = strstr(status.data, "\nCapEff:");
    if (result < 0 || !next || !capabilities)
        return is_shortage(result) ? result : -ESRCH;
    uint64_t held = strtoull(capabilities + strlen("\nCapEff:"), NULL, 16);
    /* The last of each four ids is the one for files. */
    *rights = (struct task_rights){.uid = proc_last_number(status.data, "\nUid:"),
                                   .gid = proc_last_number(status.data, "\nGid:"),
                                   .reads_any_file = held & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH)};
    for (next += strlen("\nGroups:"); next[strspn(next, " \t")] != '\n';) {
        /* Leaving some out could give more rights, since a file may be closed to one group. */
        if (rights->group_count == TASK_MAX_GROUPS)
            return -E2BIG;
        rights->groups[rights->group_count++] = strtoul(next, &next, 10);
    }
    return 0;
}

int task_open_other_user_namespace(const struct task *task)
{
    AUTO_CLOSE int fd = task_open_user_namespace(task);
    struct stat own, other;
    if (fd < 0 || fstat(fd, &other) != 0 || stat("/proc/self/ns/user", &own) != 0)
        return -errno;
    return other.st_ino == own.st_ino ? -EALREADY : take_fd(&fd);
}

static bool read_link(const struct task *task, const char *link, char path[PATH_MAX])
{
    static const char deleted[] = " (deleted)";
    ssize_t length = readlinkat(task->folder, link, path, PATH_MAX - 1);
    path[length > 0 ? length : 0] = '\0';
    if (length >= (ssize_t)sizeof deleted && strcmp(path + length - strlen(deleted), deleted) == 0)
        path[length - strlen(deleted)] = '\0';
    return path[0] == '/';
}

int task_locate_open_file(const struct task *task, const char *ending)
{
    for (int fd = 0; fd < SEARCHED_DESCRIPTORS; fd++) {
        char link[16], path[PATH_MAX];
        snprintf(link, sizeof link, "fd/%d", fd);
        if (!read_link(task, link, path) || strlen(path) < strlen(ending) ||
            strcmp(path + strlen(path) - strlen(ending), ending) != 0)
            continue;
        int handle = openat(task->folder, link, O_PATH | O_CLOEXEC);
        return handle < 0 ? -errno : handle;
    }
    return -ENOENT;
}

/* /proc gives a path from the top of the process's mounts, which is above its root after a chroot(). */
static char *path_within_root(const struct task *task, const char *link)
{
    char root[PATH_MAX], path[PATH_MAX];
    if (!read_link(task, "root", root) || !read_link(task, link, path))
        return NULL;
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    bool is_within = strncmp(path, root, length) == 0 && (path[length] == '/' || !path[length]);
    return is_within ? xstrdup(path + length) : NULL;
}

char *task_current_folder(const struct task *task)
{
    return path_within_root(task, "cwd");
}

char *task_executable_path(const struct task *task)
{
    return path_within_root(task, "exe");
}
