/* Where a result goes. A file is written beside its place and renamed, so it is whole or not there at all. "-", a pipe
 * and a device are written directly. A name that ends in .gz is compressed. */
#pragma once

#include "util/log.h"

#include <stdio.h>

struct output;

/* Refuses a path that could not be written, and creates nothing. */
int output_new(struct output **result, const char *path, struct error *error);

/* Discards what was begun and not committed. */
void output_free(struct output *output);

/* For messages. */
const char *output_name(const struct output *output);
bool output_is_stdout(const struct output *output);

/* The stream belongs to the output. Opening a pipe waits for its reader. */
int output_begin(struct output *output, FILE **stream, struct error *error);

/* Also reports any write to the stream that failed. */
int output_commit(struct output *output, struct error *error);
