/* The folders that systemd makes for the daemon. Under the unit, all around them is read-only, so the daemon cannot
 * make one again that was deleted. systemd does, when it restarts the daemon. */
#pragma once

#include "daemon/options.h"

#include <stddef.h>

struct unit_folders {
    size_t count;
    struct unit_folder {
        const char *path;
        int fd; /* keeps the inode's number from being used again */
    } items[2];
};

/* Takes those that the options use. Outside such a unit there are none. */
void unit_folders_open(struct unit_folders *folders, const struct options *options);
void unit_folders_close(struct unit_folders *folders);

/* Fails once only a restart can give one of them back. */
int unit_folders_check(const struct unit_folders *folders, struct error *error);
