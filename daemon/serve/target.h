/* Which VMs a request is about. No target ever selects a VM that its caller may not see. */
#pragma once

#include "daemon/serve/caller.h"
#include "daemon/serve/parameters.h"

#define TARGET_PARAMETERS "pid vm image label all"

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
    uint32_t pid; /* as the caller sees it */
    char vm_id[VM_ID_SIZE];
    char *image;
    ARRAY(char *) labels;
};

/* Where the parameters name none, the kind is TARGET_NONE, which selects all. Free it also after a failure. */
int target_parse(struct target *target, const struct parameters *parameters, const struct caller *caller,
                 struct error *error);
/* The same, but naming none is an error. */
int target_require(struct target *target, const struct parameters *parameters, const struct caller *caller,
                   struct error *error);
/* From the PID or ID in a route's path. */
int target_parse_name(struct target *target, const char *name, const struct caller *caller, struct error *error);

void target_free(struct target *target);
#define AUTO_TARGET __attribute__((cleanup(target_free)))

/* By the VM's own pid, id, image or labels. Processes below it, and reused pids, are selection.h's matter. */
bool target_names(const struct target *target, const struct vm_info *vm, const char *daemon_labels);

/* Words to follow "no", such as "VM of yours with pid 42". Free them. */
char *target_describe(const struct target *target);
