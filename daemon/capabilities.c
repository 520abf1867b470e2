#include "daemon/capabilities.h"

#include "daemon/sample/perf_access.h"
#include "util/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>

/* docs/security.md says what each is for. */
static const cap_value_t needed[] = {
    CAP_BPF, CAP_PERFMON, CAP_SYS_PTRACE, CAP_CHECKPOINT_RESTORE, CAP_DAC_READ_SEARCH, CAP_SETUID, CAP_SETGID,
};

static bool has(cap_t set, cap_value_t capability, cap_flag_t flag)
{
    cap_flag_value_t value;
    return cap_get_flag(set, capability, flag, &value) == 0 && value == CAP_SET;
}

static bool is_needed(cap_t held, cap_value_t capability, bool keeps_admin)
{
    /* It stands in for the newer ones, which some container runtimes cannot grant. */
    if (capability == CAP_SYS_ADMIN)
        return keeps_admin || !has(held, CAP_BPF, CAP_PERMITTED) || !has(held, CAP_PERFMON, CAP_PERMITTED) ||
               !has(held, CAP_CHECKPOINT_RESTORE, CAP_PERMITTED);
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        if (needed[i] == capability)
            return true;
    }
    return false;
}

static int keep_only_needed(cap_t held, cap_t kept, bool keeps_admin)
{
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++) {
        if (has(held, capability, CAP_PERMITTED) && is_needed(held, capability, keeps_admin)) {
            cap_set_flag(kept, CAP_PERMITTED, 1, &capability, CAP_SET);
            cap_set_flag(kept, CAP_EFFECTIVE, 1, &capability, CAP_SET);
        } else if (has(held, CAP_SETPCAP, CAP_EFFECTIVE) && cap_drop_bound(capability) < 0) {
            return -errno;
        }
    }
    /* Without no_new_privs, root would get them back with its next exec. */
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && cap_set_proc(kept) == 0 ? 0 : -errno;
}

/* It tries without, and leaves CAP_SYS_ADMIN permitted but not effective. */
static bool timers_need_admin(cap_t held)
{
    cap_set_flag(held, CAP_EFFECTIVE, 1, &(cap_value_t){CAP_SYS_ADMIN}, CAP_CLEAR);
    if (!has(held, CAP_PERFMON, CAP_EFFECTIVE) || cap_set_proc(held) != 0 || !perf_is_forbidden())
        return false;
    log_info("keeping CAP_SYS_ADMIN, which this kernel demands for timers; with kernel.perf_event_paranoid at 2 or "
             "less, st-spyd gives it up");
    return true;
}

int capabilities_drop(bool uprobes, struct error *error)
{
    cap_t held = cap_get_proc(), kept = cap_init();
    /* Recent kernels, stable ones included, ask for CAP_SYS_ADMIN to set a uprobe. */
    int result = held && kept ? keep_only_needed(held, kept, uprobes || timers_need_admin(held)) : -ENOMEM;
    cap_free(held);
    cap_free(kept);
    return result < 0 ? error_set(error, result, "cannot give up capabilities: %s", strerror(-result)) : 0;
}
