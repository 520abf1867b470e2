/* Tells whether a process is a VM, by the symbols of the files that it maps. It may block. */
#pragma once

#include "daemon/discover/catalog.h"
#include "daemon/symbolize/address_space.h"

/* A mapped file that is no VM, as /proc names it. */
struct plain_file {
    u64 start, device, inode;
};

struct task_findings {
    /* Set this where the process is known as a VM: its binary, which it keeps while it maps that file. Without
     * it, libraries that have not been parsed yet are left out. They can be dozens, and sampling must not wait. */
    struct binary *known_vm;

    struct address_space *space; /* NULL unless it is a VM */
    ARRAY(struct plain_file) plain_files;
};

/* Returns 0 or a negative errno. The caller frees the results. */
int examine_task(struct catalog *catalog, const struct task *task, struct task_findings *findings);
