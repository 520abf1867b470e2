#include "daemon/serve/unix_socket.h"

#include "daemon/serve/folders.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

struct unix_socket {
    struct sockaddr_un address;
    char *lock_path;
    int lock_fd;
    bool is_bound;
    mode_t mode;
};

static int fail(const char *path, int code, struct error *error)
{
    return error_set(error, -code, "cannot make the socket %s: %s; %schoose another place with --socket", path,
                     strerror(code), code == EACCES && geteuid() != 0 ? "run st-spyd with sudo, or " : "");
}

static int take_lock(const char *path, const char *lock_path, struct error *error)
{
    for (;;) {
        AUTO_CLOSE int fd = open(lock_path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return fail(path, errno, error);
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(fd, F_SETLK, &lock) < 0) {
            if ((errno != EAGAIN && errno != EACCES) || fcntl(fd, F_GETLK, &lock) < 0)
                return fail(path, errno, error);
            return error_set(error, -EADDRINUSE,
                             "another st-spyd (pid %d) already serves %s; use that one, stop it, or give this one "
                             "another --socket",
                             lock.l_pid, path);
        }
        /* A daemon that was just stopping may have removed the file that we opened. */
        struct stat status;
        if (fstat(fd, &status) < 0 || status.st_nlink > 0)
            return take_fd(&fd);
    }
}

static int take_place(const char *path, const char *lock_path, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(path);
    int code = folder_make(dirname(copy), 0755);
    return code < 0 ? fail(path, -code, error) : take_lock(path, lock_path, error);
}

int unix_socket_claim(struct unix_socket **result, const char *path, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return error_set(error, -ENAMETOOLONG, "a socket's path may have at most %zu bytes; give a shorter --socket",
                         sizeof address.sun_path - 1);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);

    AUTO_FREE char *lock_path = xasprintf("%s.lock", path);
    int lock_fd = take_place(path, lock_path, error);
    if (lock_fd < 0)
        return lock_fd;
    *result = xmemdup(&(struct unix_socket){address, xstrdup(lock_path), lock_fd, false, 0}, sizeof **result);
    return 0;
}

static int remove_stale_socket(const struct sockaddr_un *address, struct error *error)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return error_set(error, -EEXIST, "%s exists and is not a socket; move it away, or give another --socket", path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) == 0 || errno != ECONNREFUSED)
        return error_set(error, -EADDRINUSE, "another program listens on %s; stop it, or give another --socket", path);
    return unlink(path) == 0 ? 0 : fail(path, errno, error);
}

int unix_socket_listen(struct unix_socket *claim, mode_t mode, struct error *error)
{
    int result = remove_stale_socket(&claim->address, error);
    if (result < 0)
        return result;
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return fail(claim->address.sun_path, errno, error);
    /* The mode is set by umask(), because chmod() would follow a link that someone put at the path meanwhile. */
    claim->mode = mode;
    mode_t old_mask = umask(~mode & 0777);
    claim->is_bound = bind(fd, (const struct sockaddr *)&claim->address, sizeof claim->address) == 0;
    umask(old_mask);
    if (!claim->is_bound || listen(fd, SOMAXCONN) < 0)
        return fail(claim->address.sun_path, errno, error);
    return take_fd(&fd);
}

void unix_socket_renew(struct unix_socket *claim, int *listen_fd)
{
    const char *path = claim->address.sun_path;
    struct stat status;
    if (claim->is_bound && (lstat(path, &status) == 0 || errno != ENOENT))
        return;
    bool was_bound = claim->is_bound;
    claim->is_bound = false;
    struct error error;
    if (claim->lock_fd < 0 || (fstat(claim->lock_fd, &status) == 0 && status.st_nlink == 0)) {
        close_at_scope_end(&claim->lock_fd);
        claim->lock_fd = take_place(path, claim->lock_path, &error);
    }
    int fd = claim->lock_fd < 0 ? claim->lock_fd : unix_socket_listen(claim, claim->mode, &error);
    if (fd >= 0) {
        log_warning("the socket %s had been deleted, and was made again", path);
        close(*listen_fd);
        *listen_fd = fd;
    } else if (was_bound) {
        log_warning("the socket has been deleted: %s", error.message);
    }
}

void unix_socket_release(struct unix_socket *claim)
{
    if (!claim)
        return;
    if (claim->is_bound)
        unlink(claim->address.sun_path);
    if (claim->lock_fd >= 0)
        unlink(claim->lock_path);
    close_at_scope_end(&claim->lock_fd);
    free(claim->lock_path);
    free(claim);
}
