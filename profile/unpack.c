#include "profile/unpack.h"

#include "profile/read.h"
#include "util/gzip.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

enum {
    /* Several times the longest name, and the longest field of a real pprof file. */
    HEAD_BYTES = 1 << 20,
    /* buffer_read() asks for room beyond the end of the file. */
    SPARE_BYTES = 1 << 16,
};

static int refuse_size(struct error *error)
{
    return error_set(error, -EFBIG, "it holds more than 1 GiB; export a shorter time, or use pprof, which is smaller");
}

/* A buffer that grows by itself takes up to twice as much, and ends the program if there is no memory. */
static int make_room(struct buffer *contents, size_t size, struct error *error)
{
    if (size + SPARE_BYTES <= contents->capacity)
        return 0;
    char *data = realloc(contents->data, size + SPARE_BYTES);
    if (!data)
        return error_set(error, -ENOMEM, "there is not enough memory for %zu MiB of it", size >> 20);
    contents->data = data;
    contents->capacity = size + SPARE_BYTES;
    return 0;
}

int unpack_file(struct buffer *contents, const char *path, head_check *check, struct error *error)
{
    AUTO_CLOSE int fd =
        strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_set(error, -errno, "%s", strerror(errno));
    if ((size_t)status.st_size > READ_MOST_BYTES)
        return refuse_size(error);
    int result = buffer_read(contents, fd, HEAD_BYTES);
    if (result == -EFBIG && check(contents->data, contents->size, error) < 0)
        return -EBADMSG;
    /* A pipe does not tell its size. */
    for (size_t limit = status.st_size; result == -EFBIG; result = buffer_read(contents, fd, limit)) {
        if (contents->size > READ_MOST_BYTES)
            return refuse_size(error);
        limit = limit >= contents->size ? limit : contents->size / 2 * 3;
        limit = limit < READ_MOST_BYTES ? limit : READ_MOST_BYTES;
        if (make_room(contents, limit, error) < 0)
            return -ENOMEM;
    }
    return result < 0 ? error_set(error, result, "%s", strerror(-result)) : 0;
}

int unpack_gzip(struct buffer *contents, const char *bytes, size_t size, head_check *check, struct error *error)
{
    struct gzip_progress progress;
    int result = gzip_expand(contents, bytes, size, HEAD_BYTES, &progress);
    if (result == -EFBIG && contents->size && check(contents->data, contents->size, error) < 0)
        return -EBADMSG;
    if (result == -EFBIG && (result = gzip_expand(NULL, bytes, size, READ_MOST_BYTES, &progress)) == 0) {
        contents->size = 0;
        if (make_room(contents, progress.produced, error) < 0)
            return -ENOMEM;
        result = gzip_expand(contents, bytes, size, READ_MOST_BYTES, &progress);
    }
    if (result == -EFBIG)
        return refuse_size(error);
    if (result < 0)
        return error_set(error, result, "byte %zu: the gzip data %s", progress.consumed,
                         result == -ENODATA ? "ends too early; was the file cut short?" : "is damaged");
    return 0;
}
