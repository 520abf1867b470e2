/* The state folder, held open. It may be deleted while the daemon runs, and is then made again. */
#pragma once

#include "util/log.h"

#include <sys/types.h>

struct state_folder {
    char *path;
    int fd;
    uid_t owner;
};

/* Makes what is missing of `path`: the folder with `mode`, and those above it open to all. Returns a negative errno. */
int folder_make(const char *path, mode_t mode);

/* Whether `name` in the folder `at` still leads to the open file `fd`. It takes no descriptor. */
bool file_is_at(int fd, int at, const char *name);

/* Makes the folder if need be. Returns a negative errno. Call state_folder_close() even if it fails. */
int state_folder_open(struct state_folder *folder, const char *path);
void state_folder_close(struct state_folder *folder);

bool state_folder_is_gone(const struct state_folder *folder);

/* For a folder that is gone: returns a descriptor of a new one at its path, or a negative errno. */
int state_folder_make_again(const struct state_folder *folder, struct error *error);
