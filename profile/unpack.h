/* Brings a profile's bytes into memory. Something large gets its memory only once its first bytes have passed a check
 * and its size is known to be within READ_MOST_BYTES, so that a small file cannot make a refusal costly. */
#pragma once

#include "util/buffer.h"
#include "util/log.h"

/* Returns 0 or a negative errno. */
typedef int head_check(const char *bytes, size_t size, struct error *error);

/* Both fill an empty buffer, which must be freed in any case. "-" is standard input. */
int unpack_file(struct buffer *contents, const char *path, head_check *check, struct error *error);
int unpack_gzip(struct buffer *contents, const char *bytes, size_t size, head_check *check, struct error *error);
