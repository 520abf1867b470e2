#pragma once

#include "util/buffer.h"

#include <stdbool.h>
#include <stdio.h>

/* A stream that compresses into `out`, for speed more than size. Closing it ends the gzip member and leaves `out`
 * open. Write errors stay in `out`. */
FILE *gzip_open(FILE *out);

bool gzip_has_magic(const void *bytes, size_t size);

struct gzip_progress {
    size_t consumed, produced;
};

/* Appends the contents of all members; with no `out` it only measures them. Returns 0, -EFBIG once they pass `limit`
 * bytes, -ENODATA for data that is cut short, or -EBADMSG. */
int gzip_expand(struct buffer *out, const void *bytes, size_t size, size_t limit, struct gzip_progress *progress);
