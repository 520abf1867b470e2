/* One writer a format, for the table in profile/format.c. A writer leaves write errors in `out`, and stops early
 * once ferror() shows one. */
#pragma once

#include "profile/format.h"

void raw_write(const struct profile *profile, const struct format_options *options, FILE *out);
