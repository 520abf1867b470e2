/* Opens a process's files the way that it sees them, whatever its mount namespace. */
#pragma once

#include "daemon/host/task.h"
#include "daemon/symbolize/binary.h"

/* A visitor takes the descriptor, and returns true to end the search. `is_private` is false only if root installed the
 * file on the host. */
typedef bool debug_file_visitor(void *context, int fd, const char *path, bool is_private);

/* What to look for, on behalf of `binary`. */
struct wanted_file {
    const struct binary *binary;
    const struct debug_names *names;
    const char *named_in; /* the path of the file that holds the names, as the process knows it */
};

/* Offers the files that may be the wanted one: first those that root installed on the host, then those that the process
 * sees and has reason to trust. Returns 0, or a shortage (host/proc.h) that may have hidden one. */
int visit_debug_files(const struct task *task, struct wanted_file wanted, debug_file_visitor *visit, void *context);

/* Returns a descriptor of a copy of the vDSO, which is the same in every 64-bit process; or a negative errno. */
int open_vdso(void);
