/* What is known of the files that processes map. Safe from any thread; a call may block.
 *
 * Users share only the fact that a file is no VM, which its bytes alone decide. All else is kept for each user, and for
 * each path and debug file, since a process chooses those. A failure is no fact: a file that a parser failed on is
 * left alone for a while, and then read again. */
#pragma once

#include "daemon/host/jobs.h"
#include "daemon/host/mapped_code.h"
#include "daemon/symbolize/binary.h"

struct catalog;

struct catalog *catalog_new(struct spawner *spawner, struct accounts *accounts);
void catalog_free(struct catalog *catalog);

enum file_kind {
    FILE_PLAIN,
    FILE_PLAIN_FOR_USER, /* its device and inode may stand for another file elsewhere, as on a user's own mount */
    FILE_VM,
};

/* Returns the kind, or a negative errno. */
int catalog_kind(struct catalog *catalog, const struct task *task, const struct mapped_file *file);

/* Sets `*binary` to a held one, or to NULL if the file cannot be read. Returns 0 or a negative errno, which beside a
 * binary means that a debug file may have been missed. */
int catalog_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                   struct binary **binary);

/* The quick form, for when a new VM waits for its timers: it looks for no debug file, and is NULL if the file would
 * have to be parsed. */
struct binary *catalog_known_binary(struct catalog *catalog, const struct task *task, const struct mapped_file *file);

/* Replaces the held `*binary` if the process sees a debug file that it lacks. Returns as catalog_binary(). */
int catalog_add_debug_files(struct catalog *catalog, const struct task *task, struct binary **binary);

/* Whether `file` is the one that `binary` was read from, whatever its path or its debug file is by now. */
bool catalog_is_file_of(struct catalog *catalog, const struct task *task, const struct mapped_file *file,
                        const struct binary *binary);

/* Puts a failure to examine a process into words. `path` is the file that it concerns, or NULL. */
void catalog_describe_failure(struct catalog *catalog, int status, const char *path, struct error *error);

/* Lets go of the files that nothing has used for a while, so that their space and mounts can be freed. It never blocks:
 * closing a file can, so jobs do that. */
void catalog_expire(struct catalog *catalog, struct jobs *jobs);
