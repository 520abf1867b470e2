#include "daemon/sample/kernel_check.h"

#include "daemon/host/proc.h"
#include "daemon/sample/running_kernel.h"
#include "util/memory.h"

#include <bpf/bpf.h>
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

bool kernel_is_unsafe(enum copy_verdict verdict, const char *release, const char *version)
{
    /* Debian's release stays at X.Y.0, and the real one is in the version. */
    const char *debian = strstr(version, "Debian ");
    unsigned long number = parse_version(debian ? debian + strlen("Debian ") : release);
    /* Linux 6.4 was born with the fix. If its call is not seen there, link-time optimization has inlined it. */
    if (verdict != COPY_UNKNOWN)
        return verdict == COPY_TAKES_LOCK && number < VERSION(6, 4, 0);
    return (number >= VERSION(5, 19, 0) && number < VERSION(6, 1, 36)) ||
           (number >= VERSION(6, 2, 0) && number < VERSION(6, 3, 10));
}

/* The verifier then treats the helper that reads kernel memory as unknown. The level itself is in securityfs, which a
 * container lacks. */
bool kernel_is_locked_down(void)
{
    const struct bpf_insn read_nothing[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_JMP | BPF_EXIT},
    };
    AUTO_CLOSE int program =
        bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", read_nothing, COUNT_OF(read_nothing), NULL);
    return program == -EINVAL;
}

static int check_copies(const struct utsname *system, struct error *error)
{
    enum copy_verdict verdict = running_kernel_check_copies();
    log_debug("copy_from_user_nofault() %s", verdict == COPY_IS_FIXED     ? "has its fix"
                                             : verdict == COPY_TAKES_LOCK ? "shows the lock and not the fix"
                                                                          : "cannot be judged by its code");
    if (!kernel_is_unsafe(verdict, system->release, system->version))
        return 0;
    return error_set(error, -ENOTSUP,
                     "Linux %s can freeze when a timer reads user memory: %s the fix to copy_from_user_nofault; boot a "
                     "kernel that has it, such as 6.1.36, 6.3.10 or later, or take the risk with --allow-unsafe-kernel",
                     system->release, verdict == COPY_TAKES_LOCK ? "it lacks" : "going by its version alone, it lacks");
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
                         "check for a seccomp profile or a security module");
    if (libbpf_probe_bpf_helper(BPF_PROG_TYPE_PERF_EVENT, BPF_FUNC_loop, NULL) <= 0)
        return error_set(error, -ENOTSUP, "Linux %s is too old: it lacks bpf_loop; boot 5.17 or later", system.release);
    if (kernel_is_locked_down())
        return error_set(error, -EPERM, "cannot sample: " LOCKDOWN_REASON);
    if (!proc_is_ours())
        return error_set(error, -EINVAL, "/proc belongs to another pid namespace; mount this one's own there");
    return allow_unsafe_kernel ? 0 : check_copies(&system, error);
}
