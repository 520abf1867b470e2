/* How far history has been pushed, in the file push.cursor of the state folder. */
#pragma once

#include "daemon/model/vm_info.h"
#include "util/log.h"

struct cursor {
    uint64_t from_ns; /* all history before this time has been dealt with */
    uint64_t to_ns;   /* the end of the window that is being sent; 0 between windows */
    /* Within that window, the VMs with ids below `vm_id` are done, and so are the first `stacks_done` stacks of
     * `vm_id`. */
    char vm_id[VM_ID_SIZE];
    uint64_t stacks_done;
    uint64_t requests_done;
};

/* Makes the file if it is missing. A new or unreadable cursor starts at `now_ns`. */
int cursor_load(struct cursor *cursor, const char *state_dir, uint64_t now_ns, struct error *error);

/* Opens the file anew each time, since the folder may have been replaced. The saved cursor survives a crash of the
 * daemon, and a power cut only if it `is_durable`. */
int cursor_save(const struct cursor *cursor, const char *state_dir, bool is_durable);

bool cursor_exists(const char *state_dir);
