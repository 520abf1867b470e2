#include "client/output.h"

#include "client/caller.h"
#include "client/signals.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = 15 + 16,
    GZIP_MEMORY_LEVEL = 8,
};

struct output {
    char *name;
    int inherited_fd; /* such as 1 for "-"; or -1 */
    char *path;       /* with links followed */
    bool exists;
    struct stat old; /* where it exists */
    char *temporary;

    int fd;
    FILE *stream;
    int write_errno;
    bool wants_gzip, is_compressing;
    z_stream gzip;
};

static int failed(const struct output *output, int code, struct error *error)
{
    return error_set(error, -code, "cannot write %s: %s", output->name, code == EINTR ? "interrupted" : strerror(code));
}

/* These may lead to a file that the shell has opened, which must not be replaced under it. */
static int inherited_fd_of(const char *path)
{
    static const char *const folders[] = {"/dev/fd/", "/proc/self/fd/"};
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    if (strcmp(path, "/dev/stderr") == 0)
        return STDERR_FILENO;
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) != 0)
            continue;
        const char *digits = path + strlen(folders[i]);
        if (*digits && strlen(digits) < 9 && !digits[strspn(digits, "0123456789")])
            return (int)strtol(digits, NULL, 10);
    }
    return -1;
}

static bool is_replaced(const struct output *output)
{
    return output->inherited_fd < 0 && (!output->exists || S_ISREG(output->old.st_mode));
}

static int create_temporary(struct output *output)
{
    AUTO_FREE char *copy = xstrdup(output->path);
    char *temporary = xasprintf("%s/.st-spy-XXXXXX", dirname(copy));
    output->fd = mkostemp(temporary, O_CLOEXEC);
    if (output->fd < 0) {
        int code = errno;
        free(temporary);
        return code;
    }
    output->temporary = temporary;
    return 0;
}

static void discard(struct output *output)
{
    if (output->stream) {
        output->write_errno = ECANCELED;
        fclose(output->stream);
    }
    if (output->is_compressing)
        deflateEnd(&output->gzip);
    if (output->fd >= 0)
        close(output->fd);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    output->stream = NULL;
    output->is_compressing = false;
    output->fd = -1;
    output->temporary = NULL;
}

/* Returns a positive errno. The kernel follows the links, so that its guard against planted ones applies. */
static int examine_path(struct output *output)
{
    const char *name = output->name;
    AUTO_CLOSE int found = open(name, O_PATH | O_CLOEXEC);
    if (found < 0 && (errno != ENOENT || !*name || name[strlen(name) - 1] == '/'))
        return errno;
    /* Renaming over a link to nothing would replace the link, and not make the file that it names. */
    if (found < 0 && lstat(name, &output->old) == 0)
        return ENOENT;
    output->exists = found >= 0 && fstat(found, &output->old) == 0;
    if (output->exists && (S_ISDIR(output->old.st_mode) || S_ISSOCK(output->old.st_mode)))
        return S_ISDIR(output->old.st_mode) ? EISDIR : ENXIO;
    if (output->exists && access(name, W_OK) < 0)
        return errno;
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", found);
    output->path = output->exists && is_replaced(output) ? realpath(link, NULL) : xstrdup(name);
    if (!output->path)
        return errno;
    int code = is_replaced(output) ? create_temporary(output) : 0;
    discard(output);
    return code;
}

int output_new(struct output **result, const char *path, struct error *error)
{
    struct output *output = xcalloc(1, sizeof *output);
    const char *ending = strrchr(path, '.');
    output->name = xstrdup(strcmp(path, "-") == 0 ? "standard output" : path);
    output->inherited_fd = inherited_fd_of(path);
    output->wants_gzip = ending && strcasecmp(ending, ".gz") == 0;
    output->fd = -1;

    int code;
    if (output->inherited_fd >= 0) {
        int flags = fcntl(output->inherited_fd, F_GETFL);
        code = flags < 0 || (flags & O_ACCMODE) == O_RDONLY ? EBADF : 0;
    } else {
        code = examine_path(output);
    }
    if (code) {
        error_set(error, -code, "cannot write %s: %s; choose another place with -o", output->name, strerror(code));
        output_free(output);
        return -code;
    }
    *result = output;
    return 0;
}

void output_free(struct output *output)
{
    if (!output)
        return;
    discard(output);
    free(output->name);
    free(output->path);
    free(output);
}

const char *output_name(const struct output *output)
{
    return output->name;
}

bool output_is_stdout(const struct output *output)
{
    return output->inherited_fd == STDOUT_FILENO;
}

static void write_all(struct output *output, const void *bytes, size_t size)
{
    for (const char *next = bytes; size > 0 && !output->write_errno;) {
        ssize_t written = write(output->fd, next, size);
        if (written >= 0) {
            next += written;
            size -= written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, -1);
        } else if (errno != EINTR) {
            output->write_errno = errno;
        }
        if (signals_ask_to_abort())
            output->write_errno = EINTR;
    }
}

static void compress_and_write(struct output *output, const void *bytes, size_t size, int flush)
{
    z_stream *gzip = &output->gzip;
    if (!output->is_compressing && deflateInit2(gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                                                GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK) {
        output->write_errno = ENOMEM;
        return;
    }
    output->is_compressing = true;
    gzip->next_in = (Bytef *)bytes;
    gzip->avail_in = size;
    do {
        Bytef block[16384];
        gzip->next_out = block;
        gzip->avail_out = sizeof block;
        deflate(gzip, flush);
        write_all(output, block, sizeof block - gzip->avail_out);
    } while (gzip->avail_out == 0);
}

static ssize_t on_write(void *context, const char *bytes, size_t size)
{
    struct output *output = context;
    /* A format that is gzip by itself is not compressed twice. */
    if (!output->is_compressing && size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0)
        output->wants_gzip = false;
    if (output->wants_gzip)
        compress_and_write(output, bytes, size, Z_NO_FLUSH);
    else
        write_all(output, bytes, size);
    errno = output->write_errno;
    return output->write_errno ? 0 : (ssize_t)size;
}

int output_begin(struct output *output, FILE **stream, struct error *error)
{
    discard(output);
    output->write_errno = 0;
    int code = is_replaced(output) ? create_temporary(output) : 0;
    while (!code && output->fd < 0) {
        output->fd = output->inherited_fd >= 0 ? fcntl(output->inherited_fd, F_DUPFD_CLOEXEC, 0)
                                               : open(output->path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
        code = output->fd < 0 && (errno != EINTR || signals_ask_to_abort()) ? errno : 0;
    }
    if (code)
        return failed(output, code, error);
    *stream = output->stream = fopencookie(output, "w", (cookie_io_functions_t){.write = on_write});
    return *stream ? 0 : failed(output, ENOMEM, error);
}

/* A file that is replaced keeps its owner and mode. A new one belongs to whoever called sudo. */
static void set_owner_and_mode(const struct output *output)
{
    mode_t mask = umask(0);
    umask(mask);
    uid_t uid = output->old.st_uid;
    gid_t gid = output->old.st_gid;
    if ((output->exists || caller_used_sudo(&uid, &gid)) && fchown(output->fd, uid, gid) < 0 && geteuid() == 0)
        log_warning("cannot give %s to user %u: %s", output->name, uid, strerror(errno));
    fchmod(output->fd, output->exists ? output->old.st_mode & 0777 : 0666 & ~mask);
}

int output_commit(struct output *output, struct error *error)
{
    fflush(output->stream);
    if (output->wants_gzip)
        compress_and_write(output, NULL, 0, Z_FINISH);
    int code = output->write_errno;
    if (!code && output->temporary) {
        set_owner_and_mode(output);
        if (fsync(output->fd) < 0 || rename(output->temporary, output->path) < 0) {
            code = errno;
        } else {
            free(output->temporary);
            output->temporary = NULL;
        }
    }
    discard(output);
    return code ? failed(output, code, error) : 0;
}
