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
        seen->reader = (struct reader){true, task->users.payer, task->users.group};
        AUTO_CLOSE int user_namespace = task_open_user_namespace(task);
        fd = spawner_open_as(spawner, seen->reader, user_namespace, handle, &status);
    }
    /* Its user decides all that such a file shows, the ctime too. */
    seen->stamp = hash_word(file_identify(&status, &seen->identity), seen->reader.uid);
    return fd == handle ? take_fd(&handle) : fd;
}

int sighting_look(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                  struct sighting *seen)
{
    *seen = (struct sighting){0};
    if (mapped_file_is_vdso(file))
        return 0;
    AUTO_CLOSE int fd = sight(spawner, task, file, stat_only, seen);
    return fd < 0 ? fd : 0;
}

int sighting_open(struct spawner *spawner, const struct task *task, const struct mapped_file *file,
                  struct sighting *seen)
{
    *seen = (struct sighting){0};
    return mapped_file_is_vdso(file) ? open_vdso() : sight(spawner, task, file, proc_reopen_if_regular, seen);
}
