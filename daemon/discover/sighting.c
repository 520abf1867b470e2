#include "daemon/discover/sighting.h"

#include "daemon/discover/files.h"
#include "util/clock.h"
#include "util/map.h"

#include <errno.h>

static u64 ns_of(struct timespec time)
{
    return time.tv_sec * NS_PER_S + time.tv_nsec;
}

/* A user can forge another file's device, inode, size and mtime, but not its ctime, so the hash includes that. */
u64 file_identify(const struct stat *file, struct file_identity *identity)
{
    *identity = (struct file_identity){file->st_dev, file->st_ino, file->st_size, ns_of(file->st_mtim)};
    return hash_bytes(ns_of(file->st_ctim), identity, sizeof *identity);
}

/* Returns the O_PATH descriptor that it is given, or another of the same file. */
typedef int file_opener(int handle, struct stat *file);

static int stat_only(int handle, struct stat *file)
{
    return fstat(handle, file) == 0 ? handle : -errno;
}

static int sight(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                 file_opener *open_file, struct sighting *seen)
{
    if (file->path[0] != '/')
        return -EINVAL;
    AUTO_CLOSE int handle = mapped_file_locate(file, task);
    if (handle < 0)
        return -errno;
    struct stat status = {0};
    int fd = open_file(handle, &status);
    /* A user's FUSE mount lets nobody else in, not even root. NFS can be the same. */
    if (fd == -EACCES) {
        seen->reader.is_set = true;
        seen->reader.user_namespace = task_open_user_namespace(task);
        fd = seen->reader.user_namespace < 0 && is_shortage(-errno) ? -errno : spawner_stat_as(spawner, seen->reader, handle, &status) ?: handle;
    }
    seen->stamp = file_identify(&status, &seen->identity);
    return fd == handle ? take_fd(&handle) : fd;
}

static void begin(struct sighting *seen, const struct task *task)
{
    *seen = (struct sighting){.reader = {task->users.payer, task->users.group, false, -1}};
}

int sighting_look(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                  struct sighting *seen)
{
    begin(seen, task);
    if (mapped_file_is_vdso(file))
        return 0;
    AUTO_CLOSE int fd = sight(spawner, task, file, stat_only, seen);
    close_at_scope_end(&seen->reader.user_namespace);
    return fd < 0 ? fd : 0;
}

int sighting_open(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                  struct sighting *seen)
{
    begin(seen, task);
    return mapped_file_is_vdso(file) ? open_vdso() : sight(spawner, task, file, proc_reopen_if_regular, seen);
}
