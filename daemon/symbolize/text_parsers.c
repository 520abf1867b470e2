#include "daemon/symbolize/text_parsers.h"

#include "util/clock.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>

/* After this long, the user's other VMs get their turn. */
#define BATCH_TIME_NS (500 * NS_PER_MS)

static int start(const struct text_files *files, enum parser_kind kind, int first_fd, int second_fd)
{
    struct texts_start packet = {.rights = files->rights};
    memcpy(packet.failures, files->handles, sizeof packet.failures);
    snprintf(packet.dialect, sizeof packet.dialect, "%s", files->dialect);
    struct reader payer = {.uid = files->payer, .is_set = true, .user_namespace = files->user_namespace};
    AUTO_CLOSE int parser = spawner_start(files->spawner, kind, (struct parser_files){first_fd, second_fd, -1, payer});
    if (parser >= 0 && send(parser, &packet, sizeof packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
        return -errno;
    return take_fd(&parser);
}

int text_finder_start(const struct text_files *files, int root)
{
    return start(files, PARSER_FINDS_TEXTS, root, -1);
}

int text_finder_locate(int *finder, const char *path)
{
    if (strlen(path) >= PATH_MAX)
        return -ENAMETOOLONG;
    int status, handle = -1;
    if (*finder >= 0 && send(*finder, path, strlen(path), MSG_DONTWAIT | MSG_NOSIGNAL) > 0 &&
        parser_is_readable_before(*finder, parser_deadline_ns()) &&
        packet_receive(*finder, &status, sizeof status, &handle, 1) == sizeof status)
        return handle >= 0 ? handle : status;
    close_at_scope_end(finder);
    *finder = -1;
    return -EAGAIN;
}

static bool send_code(int parser, const struct cog_code *code)
{
    AUTO_BUFFER struct buffer request = {0};
    buffer_append(&request, code->name, strlen(code->name) + 1);
    buffer_append(&request, code->selector, strlen(code->selector) + 1);
    buffer_append(&request, code->copy, code->copy_size);
    return request.size <= MAX_LISTING_REQUEST &&
           send(parser, request.data, request.size, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

static bool receive_listing(int parser, struct cog_listing *listing, u32 *beats)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct listing_piece piece;
    for (u64 deadline_ns = parser_deadline_ns(); bytes.size <= MAX_LISTING_BYTES;) {
        ssize_t size = parser_await(parser, deadline_ns, &piece, sizeof piece, beats);
        if (size < (ssize_t)offsetof(struct listing_piece, bytes))
            return false;
        buffer_append(&bytes, piece.bytes, size - offsetof(struct listing_piece, bytes));
        if (piece.is_last)
            return cog_listing_read(listing, bytes.data, bytes.size);
    }
    return false;
}

void text_files_list(const struct text_files *files, struct source_batch *batch)
{
    const int *handles = files->handles;
    bool lacks_answer = handles[COG_SOURCES_FILE] == -EAGAIN || handles[COG_CHANGES_FILE] == -EAGAIN;
    AUTO_CLOSE int parser = -1;
    for (u64 end_ns = monotonic_ns() + BATCH_TIME_NS;
         batch->done < batch->count && (!batch->done || monotonic_ns() < end_ns); batch->done++) {
        const struct cog_code *code = batch->codes[batch->done];
        struct cog_listing *listing = &batch->listings[batch->done];
        listing->fault = cog_source_check_pointer(files->dialect, code);
        if (listing->fault != COG_LISTED)
            continue;
        if (parser < 0)
            parser = start(files, PARSER_LISTS_METHODS, handles[COG_SOURCES_FILE], handles[COG_CHANGES_FILE]);
        batch->has_failed = parser < 0 || !send_code(parser, code) || !receive_listing(parser, listing, &batch->beats);
        if (batch->has_failed)
            return;
        if (listing->fault == COG_FILE_IS_UNREADABLE && lacks_answer)
            listing->fault = COG_TEXT_WAS_NOT_READ;
    }
}
