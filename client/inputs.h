/* Profiles from files, and results to a file. */
#pragma once

#include "client/arguments.h"
#include "profile/profile.h"

#include <stdio.h>

/* Ends the help of the commands that read files. */
#define INPUTS_HELP "FILE is raw, speedscope or pprof, from any tool, compressed or not; - is standard input.\n"

extern const struct option_spec input_options[], sample_type_options[];

/* Returns -EINVAL for wrong usage: no file, or a wrong option of `input_options`. */
int inputs_check(const struct arguments *arguments, struct error *error);

/* Reads and merges the files. Warns of those of `details` that one of them lacks, and takes those out.
 * With NULL for `details`, the caller takes those that all of them have. */
int inputs_read(struct profile **result, const struct arguments *arguments, char *const *paths, int count,
                enum frame_detail *details, struct error *error);

/* Writes to `path`, or to standard output for NULL. Where `write` fails, a file stays as it was. A reader that has
 * closed the pipe is no failure. */
int write_result(const char *path, int (*write)(void *context, FILE *out, struct error *error), void *context,
                 struct error *error);

/* The files' names, to be freed; NULL where the profile has VMs to be named after. */
char *inputs_title(const struct profile *profile, const struct arguments *arguments);
