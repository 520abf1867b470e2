/* Whose a process is. */
#include "daemon/host/task.h"

#include "util/memory.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

enum {
    MAX_STATUS_BYTES = 4096 /* the uids come early */
};

/* Who made the outermost user namespace that the process is in, or 0. One user may command thousands of uids there. */
static uint32_t maker_of_namespace(const struct task *process)
{
    uid_t maker = 0;
    AUTO_CLOSE int inner = openat(process->folder, "ns/user", O_RDONLY | O_CLOEXEC);
    for (int outer; inner >= 0 && (outer = ioctl(inner, NS_GET_PARENT)) >= 0; inner = outer) {
        ioctl(inner, NS_GET_OWNER_UID, &maker);
        close(inner);
    }
    return maker;
}

bool task_read_users(const struct task *process, struct task_users *users)
{
    AUTO_BUFFER struct buffer status = {0};
    proc_read_at(process->folder, "status", &status, MAX_STATUS_BYTES);
    char *next = strstr(status.data, "\nUid:");
    struct stat file;
    if (!next || fstatat(process->folder, "status", &file, 0) != 0)
        return false;

    uint32_t real = strtoul(next + strlen("\nUid:"), &next, 10), effective = strtoul(next, &next, 10);
    uint32_t saved = strtoul(next, &next, 10);
    /* The kernel gives the files of a process that its user may not trace to root. */
    bool is_wholly_theirs = file.st_uid == real && real == effective && real == saved;
    *users = (struct task_users){.owner = is_wholly_theirs ? real : 0,
                                 .real = real,
                                 .effective = effective,
                                 .payer = maker_of_namespace(process) ?: real};
    return true;
}
