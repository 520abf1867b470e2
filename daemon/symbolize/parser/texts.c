#include "daemon/symbolize/parser/texts.h"

#include "daemon/symbolize/parser/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

/* It only looks names up and reads no file, so it needs no filter. */
void texts_find_files(int socket, const int fds[MAX_PASSED_FDS], request_waiter *await_request)
{
    struct texts_start start;
    if (await_request(&start, sizeof start) != sizeof start || !sandbox_take_rights(&start.rights, fds[3]))
        return;
    char path[PATH_MAX];
    for (ssize_t size; (size = await_request(path, sizeof path - 1)) > 0;) {
        path[size] = '\0';
        struct open_how how = {.flags = O_PATH, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
        AUTO_CLOSE int handle = (int)syscall(SYS_openat2, fds[0], path, &how, sizeof how);
        int status = handle < 0 ? -errno : 0;
        packet_send(socket, &status, sizeof status, &handle, 1);
    }
}

struct open_files {
    struct cog_source_files files;  /* first, so that its callback finds the rest */
    int fds[COG_SOURCE_FILE_COUNT]; /* or negative errnos */
    struct stat stats[COG_SOURCE_FILE_COUNT];
};

static ssize_t read_file(struct cog_source_files *files, enum cog_source_file file, void *to, size_t size, u64 offset)
{
    const struct open_files *own = (struct open_files *)files;
    if (own->fds[file] < 0)
        return own->stats[file].st_mode && !S_ISREG(own->stats[file].st_mode) ? -ESPIPE : own->fds[file];
    /* Files of /proc have no size, and would tell of the parser and not of the VM. */
    ssize_t got = own->stats[file].st_size ? pread(own->fds[file], to, size, (off_t)offset) : 0;
    return got < 0 ? -errno : got;
}

static bool send_listing(int socket, const struct cog_listing *listing)
{
    static struct listing_piece piece;
    AUTO_BUFFER struct buffer bytes = {0};
    buffer_append(&bytes, "", 0);
    cog_listing_write(listing, &bytes);
    for (size_t sent = 0;; sent += sizeof piece.bytes) {
        piece.is_last = bytes.size - sent <= sizeof piece.bytes;
        size_t size = piece.is_last ? bytes.size - sent : sizeof piece.bytes;
        memcpy(piece.bytes, bytes.data + sent, size);
        if (write(socket, &piece, offsetof(struct listing_piece, bytes) + size) < 0)
            return false;
        if (piece.is_last)
            return true;
    }
}

static struct cog_code *code_of_request(const char *request, size_t size)
{
    const char *selector = request + strlen(request) + 1, *copy = selector + strlen(selector) + 1;
    return cog_code_new(request, selector, (const u8 *)copy, request + size - copy);
}

void texts_list_methods(int socket, const int fds[MAX_PASSED_FDS], request_waiter *await_request)
{
    struct texts_start start;
    if (await_request(&start, sizeof start) != sizeof start || !sandbox_take_rights(&start.rights, fds[3]))
        return;
    struct open_files files = {.files.read = read_file};
    for (enum cog_source_file file = 0; file < COG_SOURCE_FILE_COUNT; file++)
        files.fds[file] = fds[file] < 0 ? start.failures[file] : proc_reopen_if_regular(fds[file], &files.stats[file]);
    struct cog_source_reader *reader = cog_source_reader_new(start.dialect, &files.files);
    bool is_ready = sandbox_drop_capabilities() && sandbox_close();

    static char request[MAX_LISTING_REQUEST];
    for (ssize_t size; is_ready && (size = await_request(request, sizeof request)) > 0;) {
        struct cog_code *code = code_of_request(request, size);
        struct cog_listing listing = cog_source_list(reader, code);
        is_ready = send_listing(socket, &listing);
        cog_listing_clear(&listing);
        cog_code_release(code);
    }
    cog_source_reader_free(reader);
}
