/* Which VMs a request is about. No target ever selects a VM that its caller may not see. */
#pragma once

#include "daemon/model/caller.h"
#include "util/array.h"

enum target_kind {
    TARGET_NONE,
    TARGET_PID,
    TARGET_VM,
    TARGET_MATCHING, /* by image and labels; with neither, all */
    TARGET_LAUNCHED,
};

struct target {
    enum target_kind kind;
    struct caller caller;
    bool subprocesses;
    uint32_t pid;     /* as the caller sees it; it may be a thread's id */
    uint32_t process; /* the daemon's pid for the process that this meant when the target was made, or 0 */
    bool is_thread;
    char vm_id[VM_ID_SIZE];
    ARRAY(char *) images; /* any of them */
    ARRAY(char *) labels;
};

void target_set_pid(struct target *target, uint32_t pid);
void target_free(struct target *target);
#define AUTO_TARGET __attribute__((cleanup(target_free)))

/* Whether the target names the VM by its own pid, id, image or labels. selection.h deals with descendants and with
 * reused pids. */
bool target_names(const struct target *target, const struct vm_info *vm, const char *daemon_labels);

/* Words to follow "no", such as "VM of yours with pid 42". Free them. */
char *target_describe(const struct target *target);
