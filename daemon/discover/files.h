/* Opens a process's files the way that it sees them, whatever its mount namespace. */
#pragma once

#include "daemon/discover/task.h"
#include "daemon/symbolize/spawner.h"

/* Opens for reading only what is a regular file: opening a device or a FIFO can have effects, or block. */
int open_regular_file(int folder, const char *path);

/* Looks in the process's root and in the daemon's for the separate debug file of the file `fd`, which the process
 * knows as `path`. Returns its descriptor and renews `facts`, or returns -1. */
int find_debug_file(struct spawner *spawner, const struct task *process, int fd, const char *path,
                    struct elf_facts *facts);

/* A copy of the vDSO, which is the same in every 64-bit process. */
int open_vdso(void);
