/* The parsers that find and read an image's .sources and .changes files, with the rights of its VM. */
#pragma once

#include "cog/source/reader.h"
#include "daemon/host/task.h"
#include "daemon/symbolize/parser/packets.h"

struct texts_start {
    struct task_rights rights;
    char dialect[16];
    int failures[COG_SOURCE_FILE_COUNT]; /* a negative errno for each file that is not passed */
};

enum {
    /* A request is a method's name and selector, each with its NUL, and then its copy. */
    MAX_LISTING_REQUEST = COG_MAX_COPY + 16 * 1024,
    MAX_LISTING_BYTES = 4 * COG_MAX_SOURCE_TEXT,
};

/* The reply is what cog_listing_write() gives, in pieces. */
struct listing_piece {
    u32 is_last;
    u8 bytes[32 * 1024];
};

/* Each serves its socket until that is closed. `await_request` returns the size of the next, or less than 1. */
typedef ssize_t request_waiter(void *request, size_t size);

void texts_find_files(int socket, const int fds[MAX_PASSED_FDS], request_waiter *await_request);
void texts_list_methods(int socket, const int fds[MAX_PASSED_FDS], request_waiter *await_request);
