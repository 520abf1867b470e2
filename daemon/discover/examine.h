/* Tells whether a process is a VM, by the symbols of the files that it maps. It may block. */
#pragma once

#include "daemon/discover/catalog.h"
#include "daemon/symbolize/address_space.h"

enum examine_depth {
    /* Leaves out the libraries that have not been parsed yet. They can be dozens, and sampling must not wait. */
    EXAMINE_QUICKLY,
    EXAMINE_FULLY,
};

/* Returns 0 with `*space` set for a VM and NULL for any other program, or a negative errno. Calls `note_plain` for
 * mapped files that it finds to be no VM. */
int examine_process(struct catalog *catalog, const struct task *process, enum examine_depth depth,
                    struct address_space **space, void (*note_plain)(void *context, u64 start, u64 inode),
                    void *context);
