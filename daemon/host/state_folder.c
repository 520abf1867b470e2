#include "daemon/host/state_folder.h"

#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

int folder_make(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT)
        return -errno;
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash = above; *slash && (slash = strchr(slash + 1, '/')) && slash[strspn(slash, "/")]; *slash = '/') {
        *slash = '\0';
        if (mkdir(above, 0755) < 0 && errno != EEXIST)
            return -errno;
    }
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

bool file_is_at(int fd, int at, const char *name)
{
    struct stat held, named;
    return fstat(fd, &held) == 0 && fstatat(at, name, &named, 0) == 0 && held.st_dev == named.st_dev &&
           held.st_ino == named.st_ino;
}

static int make_and_open(const char *path, uid_t *owner)
{
    int result = folder_make(path, 0700);
    if (result < 0)
        return result;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    *owner = status.st_uid;
    return take_fd(&fd);
}

int state_folder_open(struct state_folder *folder, const char *path)
{
    *folder = (struct state_folder){0};
    folder->fd = make_and_open(path, &folder->owner);
    if (folder->fd < 0)
        return folder->fd;
    folder->path = realpath(path, NULL);
    return folder->path ? 0 : -errno;
}

void state_folder_close(struct state_folder *folder)
{
    close_at_scope_end(&folder->fd);
    free(folder->path);
}

bool state_folder_is_gone(const struct state_folder *folder)
{
    return !file_is_at(folder->fd, AT_FDCWD, folder->path);
}

int state_folder_make_again(const struct state_folder *folder, struct error *error)
{
    uid_t owner = folder->owner;
    AUTO_CLOSE int fd = make_and_open(folder->path, &owner);
    int result = fd < 0 ? fd : faccessat(fd, ".", W_OK, AT_EACCESS) < 0 ? -errno : 0;
    /* systemd's ProtectSystem= lets the daemon write only through a mount, which goes with the folder. */
    if (result == -EROFS)
        return error_set(error, result,
                         "the state folder %s was removed, and its place is read-only for st-spyd; restart st-spyd",
                         folder->path);
    if (result < 0)
        return error_set(error, result,
                         "the state folder %s was removed, and st-spyd cannot make it again (%s); make it, for uid %u",
                         folder->path, strerror(-result), geteuid());
    /* In a place such as /tmp, anyone can take the name once it is free. */
    if (owner != geteuid() && owner != folder->owner)
        return error_set(error, -EPERM,
                         "the state folder %s was removed, and uid %u has put another in its place; remove that one",
                         folder->path, owner);
    return take_fd(&fd);
}
