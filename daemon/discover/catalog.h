/* What is known of the files that processes map. Safe from any thread; a call may block.
 *
 * Users share only the fact that a file is no VM, which its bytes alone decide. All else is kept for each user, and for
 * each path and debug file, since a process chooses those. */
#pragma once

#include "daemon/host/jobs.h"
#include "daemon/host/mapped_code.h"
#include "daemon/symbolize/binary.h"

struct catalog;

struct catalog *catalog_new(struct spawner *spawner, struct accounts *accounts);
void catalog_free(struct catalog *catalog);

/* Returns 1 if the file is a VM, 0 if not, or a negative errno: -ENOEXEC if a parser failed on it. */
int catalog_is_vm(struct catalog *catalog, const struct task *task, const struct mapped_file *file);

/* A held binary, or NULL if the file cannot be opened. */
struct binary *catalog_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file);

/* The quick form, for when a new VM waits for its timers: it looks for no debug file, and is NULL if the file would
 * have to be parsed. */
struct binary *catalog_known_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file);

/* Whether `file` is the one that `binary` was read from, whatever its path or its debug file is by now. */
bool mapped_file_is(const struct task *task, const struct mapped_file *file, const struct binary *binary);

/* Lets go of the files that nothing has used for a while, so that their space and mounts can be freed. It never blocks:
 * closing a file can, so jobs do that. */
void catalog_expire(struct catalog *catalog, struct jobs *jobs);
