#include "daemon/sample/kernel_check.h"

#include "daemon/host/proc.h"
#include "util/memory.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/utsname.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"
#define VERSION(major, minor, patch) ((major)*1000000UL + (minor)*1000UL + (patch))

static unsigned long parse_version(const char *text)
{
    unsigned long parts[3] = {0};
    char *next = (char *)text;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        parts[i] = strtoul(next, &next, 10);
        if (*next++ != '.')
            break;
    }
    return VERSION(parts[0], parts[1], parts[2]);
}

/* From 5.19, a hardened copy from user memory takes the vmap lock, which the interrupted code may hold. No probe can
 * tell safely, so this goes by version. The fix is "mm: Fix copy_from_user_nofault()". */
bool kernel_is_unsafe(const char *release, const char *version)
{
    /* Debian's release stays at X.Y.0, and the real one is in the version. */
    const char *debian = strstr(version, "Debian ");
    unsigned long number = parse_version(debian ? debian + strlen("Debian ") : release);
    return (number >= VERSION(5, 19, 0) && number < VERSION(6, 1, 36)) ||
           (number >= VERSION(6, 2, 0) && number < VERSION(6, 3, 10));
}

static bool has_capability(cap_t own, cap_value_t capability)
{
    cap_flag_value_t value = CAP_CLEAR;
    return cap_get_flag(own, capability, CAP_EFFECTIVE, &value) == 0 && value == CAP_SET;
}

static const char *missing_capability(void)
{
    static const struct {
        const char *name;
        cap_value_t capability, wider;
    } needed[] = {
        {"CAP_BPF", CAP_BPF, CAP_SYS_ADMIN},
        {"CAP_PERFMON", CAP_PERFMON, CAP_SYS_ADMIN},
        {"CAP_CHECKPOINT_RESTORE", CAP_CHECKPOINT_RESTORE, CAP_SYS_ADMIN},
        {"CAP_SYS_PTRACE", CAP_SYS_PTRACE, CAP_SYS_PTRACE},
        {"CAP_DAC_READ_SEARCH", CAP_DAC_READ_SEARCH, CAP_DAC_OVERRIDE},
    };
    const char *missing = NULL;
    cap_t own = cap_get_proc();
    for (size_t i = COUNT_OF(needed); i-- > 0;) {
        if (!has_capability(own, needed[i].capability) && !has_capability(own, needed[i].wider))
            missing = needed[i].name;
    }
    cap_free(own);
    return missing;
}

int kernel_check(bool allow_unsafe_kernel, struct error *error)
{
    struct utsname system;
    uname(&system);
    const char *missing = missing_capability();
    if (missing)
        return error_set(error, -EPERM,
                         "sampling needs privileges, and %s is missing; run it as root, such as with sudo", missing);
    if (access(KERNEL_BTF, R_OK) != 0)
        return error_set(error, -ENOTSUP,
                         "this kernel has no BTF (" KERNEL_BTF
                         "); boot one built with CONFIG_DEBUG_INFO_BTF=y, and in a "
                         "container mount /sys");
    if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_PERF_EVENT, NULL) <= 0)
        return error_set(error, -EPERM,
                         "the kernel refuses BPF programs; run as the host's root, outside a user namespace, and "
                         "check for a seccomp profile or kernel lockdown");
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, NULL) <= 0)
        return error_set(error, -ENOTSUP, "Linux %s is too old: it lacks bpf_loop; boot 5.17 or later", system.release);
    if (!allow_unsafe_kernel && kernel_is_unsafe(system.release, system.version))
        return error_set(
            error, -ENOTSUP,
            "Linux %s can freeze when a timer reads user memory; boot 6.1.36, 6.3.10 or later, or if yours "
            "has the fix to copy_from_user_nofault, pass --allow-unsafe-kernel",
            system.release);
    if (!proc_is_ours())
        return error_set(error, -EINVAL, "/proc belongs to another pid namespace; mount this one's own there");
    return 0;
}
