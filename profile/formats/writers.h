/* One writer a format, for the table in profile/format.c. A writer leaves write errors in `out`, and stops early
 * once ferror() shows one. */
#pragma once

#include "profile/format.h"

void chrometrace_write(const struct profile *profile, const struct format_options *options, FILE *out);
void cpuprofile_write(const struct profile *profile, const struct format_options *options, FILE *out);
void firefox_write(const struct profile *profile, const struct format_options *options, FILE *out);
void flamegraph_write(const struct profile *profile, const struct format_options *options, FILE *out);
void speedscope_write(const struct profile *profile, const struct format_options *options, FILE *out);
void pprof_write(const struct profile *profile, const struct format_options *options, FILE *out);
void raw_write(const struct profile *profile, const struct format_options *options, FILE *out);
void text_write(const struct profile *profile, const struct format_options *options, FILE *out);

/* What pprof_write() compresses, for a receiver that limits this size. */
void pprof_write_uncompressed(const struct profile *profile, const struct format_options *options, FILE *out);
