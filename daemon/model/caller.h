/* Who sent a request. */
#pragma once

#include "daemon/model/vm_info.h"

/* The uid of a request on TCP until its token has been checked. No VM has this owner. */
#define CALLER_UNKNOWN_UID (ALL_USERS - 1)

struct caller {
    uint32_t uid;
    uint32_t pid;           /* in the daemon's pid namespace; 0 on TCP, or if it is outside that */
    uint64_t pid_namespace; /* 0 unless it differs from the daemon's */
    bool on_socket;
    bool read_only;
};

static inline bool caller_sees(const struct caller *caller, uint32_t owner_uid)
{
    return viewer_sees(caller->uid, owner_uid);
}

/* The `uid` for a history query that finds just the VMs that caller_sees() allows. */
static inline uint32_t caller_scope(const struct caller *caller)
{
    return caller->uid == 0 ? ALL_USERS : caller->uid;
}

/* The pid by which the caller can name a VM, or 0 if it is outside the caller's container. */
static inline uint32_t caller_pid_of(const struct caller *caller, const struct vm_info *vm)
{
    if (!caller->pid_namespace)
        return vm->pid;
    return vm->pid_namespace == caller->pid_namespace ? vm->inner_pid : 0;
}

/* The pid to show: the host's, where the caller has none for it. */
static inline uint32_t caller_shown_pid(const struct caller *caller, const struct vm_info *vm)
{
    uint32_t pid = caller_pid_of(caller, vm);
    return pid ? pid : vm->pid;
}
