/* Tells whether a process is a VM, by the symbols of the files that it maps. It may block. */
#pragma once

#include "daemon/discover/catalog.h"
#include "daemon/symbolize/address_space.h"

/* A mapped file that is no VM, as /proc names it. */
struct plain_file {
    u64 start, device, inode;
};

struct task_findings {
    /* An input: the VM's binary, if the process is already known as a VM. It is reused while the process maps that
     * file. With NULL, libraries that have not been parsed yet are left out: there can be dozens, and sampling must not
     * wait. */
    struct binary *known_vm;

    struct address_space *space; /* NULL unless it is a VM */
    ARRAY(struct plain_file) plain_files;

    /* Why another examination may find more; empty if none would. With a space, it concerns one of its files. */
    struct error failure;
    bool is_failure_of_vm_file, is_denied;
};

/* Returns 0, or a negative errno: -ESRCH if the process or its code has gone. The caller frees the results. */
int examine_task(struct catalog *catalog, const struct task *task, struct task_findings *findings);
