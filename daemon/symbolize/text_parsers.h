/* The daemon's side of the parsers for an image's .sources and .changes files. The daemon holds only O_PATH descriptors
 * of those, and never looks their names up: both are left to parsers that have the VM's rights. Every call may wait
 * for as long as a parser may take. */
#pragma once

#include "daemon/symbolize/parser/texts.h"
#include "daemon/symbolize/source_batches.h"
#include "daemon/symbolize/spawner.h"

struct text_files {
    struct spawner *spawner;
    u32 payer;
    const char *dialect;
    struct task_rights rights;
    int user_namespace;                 /* -1 for the daemon's own */
    int handles[COG_SOURCE_FILE_COUNT]; /* or the negative errnos that reading should give; -EAGAIN if none is known */
};

/* Returns a parser that looks paths up as if `root` were /, or a negative errno. */
int text_finder_start(const struct text_files *files, int root);

/* Returns an O_PATH descriptor, or a negative errno. If that is -EAGAIN, the finder has failed, and is closed. */
int text_finder_locate(int *finder, const char *path);

void text_files_list(const struct text_files *files, struct source_batch *batch);
