/* Whose a process is. */
#include "daemon/host/task.h"

#include "util/memory.h"
#include "util/text.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/nsfs.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum {
    MAX_STATUS_BYTES = 4096 /* the uids come early */
};

/* Sets `*maker` to who made the outermost user namespace that the process is in, if it is in one. One user may command
 * thousands of uids there. */
static int find_maker_of_namespace(const struct task *task, uid_t *maker)
{
    AUTO_CLOSE int inner = task_open_user_namespace(task);
    for (int outer; inner >= 0 && (outer = ioctl(inner, NS_GET_PARENT)) >= 0; inner = outer) {
        ioctl(inner, NS_GET_OWNER_UID, maker);
        close(inner);
    }
    return is_shortage(-errno) ? -errno : 0;
}

/* The kernel gives a process's folder to its effective user, and what is in it to root if that user may not trace the
 * process. For ns/ it works the owner out at each fstat(). A plain file such as `status` would not do: it keeps the
 * owner that it had when its name was last looked up. */
static struct task_stamp stamp_of(const struct task *task)
{
    struct stat folder = {0}, inner = {0};
    fstat(task->folder, &folder);
    fstat(task->ns_folder, &inner);
    return (struct task_stamp){folder.st_uid, inner.st_uid};
}

bool task_has_stamp(const struct task *task, const struct task_stamp *stamp)
{
    /* While a process stays dumpable, its two numbers are equal, so one look is enough. */
    struct stat inner;
    if (stamp->tracer && stamp->tracer == stamp->effective)
        return fstat(task->ns_folder, &inner) == 0 && inner.st_uid == stamp->tracer;
    struct task_stamp now = stamp_of(task);
    return now.effective == stamp->effective && now.tracer == stamp->tracer;
}

int task_read_users(const struct task *task, struct task_users *users)
{
    struct task_stamp stamp = stamp_of(task);
    AUTO_BUFFER struct buffer status = {0};
    uid_t maker = 0;
    int result =
        proc_read_at(task->folder, "status", &status, MAX_STATUS_BYTES) ?: find_maker_of_namespace(task, &maker);
    char *next = strstr(status.data, "\nUid:");
    const char *groups = strstr(status.data, "\nGid:");
    if (result < 0 || !next || !groups)
        return is_shortage(result) ? result : -ESRCH;

    uint32_t real = strtoul(next + strlen("\nUid:"), &next, 10), effective = strtoul(next, &next, 10);
    uint32_t saved = strtoul(next, &next, 10);
    bool is_wholly_theirs = stamp.tracer == real && real == effective && real == saved;
    *users = (struct task_users){.stamp = stamp,
                                 .owner = is_wholly_theirs ? real : 0,
                                 .real = real,
                                 .effective = effective,
                                 .group = strtoul(groups + strlen("\nGid:"), NULL, 10),
                                 .payer = maker ?: real};
    return 0;
}

void user_name_of(uint32_t uid, char *name, size_t name_size)
{
    struct passwd entry, *found = NULL;
    char room[4096];
    if (getpwuid_r(uid, &entry, room, sizeof room, &found) == 0 && found)
        text_copy_clean(name, name_size, found->pw_name);
    else
        snprintf(name, name_size, "%u", uid);
}
