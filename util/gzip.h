#pragma once

#include "util/buffer.h"

#include <stdbool.h>
#include <stdio.h>

/* A stream that compresses into `out`, for speed more than size. Closing it ends the gzip member and leaves `out`
 * open. Write errors stay in `out`. */
FILE *gzip_open(FILE *out);

bool gzip_has_magic(const void *bytes, size_t size);

/* Appends the contents of all members. Returns 0, -EFBIG once `out` passes `limit` bytes, -ENODATA for data that is
 * cut short, or -EBADMSG. `consumed` says how far it came. */
int gzip_expand(struct buffer *out, const void *bytes, size_t size, size_t limit, size_t *consumed);
