/* How far history has been pushed, in the file push.cursor of the state folder. */
#pragma once

#include "daemon/model/vm_info.h"
#include "util/log.h"

struct cursor {
    uint64_t from_ns; /* all before it is done */
    uint64_t to_ns;   /* the end of the window that is being sent; 0 between windows */
    /* Within that window, the VMs with lower ids are done, and this many stacks of this one. */
    char vm_id[VM_ID_SIZE];
    uint64_t stacks_done;
    uint64_t requests_done;
};

/* Returns the file's descriptor. A new or unreadable cursor starts at `now_ns`. */
int cursor_open(struct cursor *cursor, const char *state_dir, uint64_t now_ns, struct error *error);

/* It survives the daemon's death at once, and a power cut after fdatasync(). */
int cursor_save(const struct cursor *cursor, int fd);
