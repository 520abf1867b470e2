/* One method's time by line, by block and by receiver. Its blocks count as part of it.
 *
 * `own` is the weight of the samples whose innermost frame is there, and `total` that of the samples with such a frame
 * anywhere, each counted once. docs/api.md has the JSON. */
#pragma once

#include "profile/format.h"

/* `method` is the name of any of its frames. Applies those of the options' filters that choose samples and frames.
 * Returns 0, or writes nothing and returns -ENOENT, with names that are near. */
int annotate_write_json(const struct profile *profile, const char *method, const struct format_options *options,
                        FILE *out, struct error *error);
