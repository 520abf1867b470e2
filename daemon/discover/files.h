/* Opens a process's files the way that it sees them, whatever its mount namespace. */
#pragma once

#include "daemon/host/task.h"
#include "daemon/symbolize/binary.h"

/* Takes an O_PATH descriptor, or -1 with errno, and opens it for reading if it is a regular file: opening a device or a
 * FIFO can have effects, or block. */
int reopen_if_regular(int handle);

/* A visitor takes the descriptor, and returns true to end the search. `is_private` is false only if root installed the
 * file on the host. */
typedef bool debug_file_visitor(void *context, int fd, bool is_private);

/* Offers the files that may hold the symbols of `binary`, which the process knows as `path`: first those that root
 * installed on the host, then those that the process sees and has reason to trust. */
void visit_debug_files(const struct task *task, const struct binary *binary, const char *path,
                       debug_file_visitor *visit, void *context);

/* Returns a descriptor of a copy of the vDSO, which is the same in every 64-bit process; or a negative errno. */
int open_vdso(void);
