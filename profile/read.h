/* Reads folded stacks, speedscope's format and pprof, ours or another tool's, compressed or not. The content says
 * which it is. A message starts with the place of the damage. */
#pragma once

#include "profile/profile.h"
#include "util/log.h"

#define READ_FORMATS "raw, speedscope and pprof"

#define READ_MOST_BYTES ((size_t)1 << 30) /* also once it is uncompressed */
#define READ_MOST_DEPTH 100000
#define READ_MOST_STACKS 10000000 /* nodes of the tree */
#define READ_MOST_SAMPLES 20000000
#define READ_MOST_NAME_BYTES 65536
#define READ_MOST_RATE_HZ 1000000

struct read_options {
    const char *sample_type; /* the one to read of a pprof file, or NULL */
    /* Folded stacks do not say whether Big(Shape)>>area holds a detail, so it is a name like any other without this. */
    bool finds_details_in_names;
};

/* Both return 0 or a negative errno. "-" is standard input. `options` may be NULL. */
int profile_read(struct profile **result, const void *bytes, size_t size, const struct read_options *options,
                 struct error *error);
int profile_read_file(struct profile **result, const char *path, const struct read_options *options,
                      struct error *error);
