#include "daemon/symbolize/parser/sandbox.h"

#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

enum {
    NOBODY = 65534
};

/* The sanitizers reserve terabytes of address space, so they cannot run under the limit. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_LIMIT_MEMORY false
#elif defined(__has_feature)
#define CAN_LIMIT_MEMORY !(__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define CAN_LIMIT_MEMORY true
#endif

static scmp_filter_ctx filter;

static bool make_filter(void)
{
    static const int allowed[] = {
        SCMP_SYS(read),          SCMP_SYS(pread64),    SCMP_SYS(write),         SCMP_SYS(close),
        SCMP_SYS(fstat),         SCMP_SYS(lseek),      SCMP_SYS(mmap),          SCMP_SYS(munmap),
        SCMP_SYS(mremap),        SCMP_SYS(brk),        SCMP_SYS(madvise),       SCMP_SYS(futex),
        SCMP_SYS(clock_gettime), SCMP_SYS(exit_group), SCMP_SYS(timer_settime), SCMP_SYS(rt_sigreturn),
        SCMP_SYS(ppoll),
    };
    filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    bool is_whole = filter != NULL;
    for (size_t i = 0; is_whole && i < COUNT_OF(allowed); i++)
        is_whole = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0) == 0;
    return is_whole &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1, SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0)) ==
               0 &&
           seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0)) == 0;
}

/* Keeps those of the first `count` capabilities in the list that the process has. */
static bool keep_capabilities(const cap_value_t *wanted, size_t count)
{
    cap_t held = cap_get_proc(), kept = cap_init();
    for (size_t i = 0; held && kept && i < count; i++) {
        cap_flag_value_t value = CAP_CLEAR;
        cap_get_flag(held, wanted[i], CAP_PERMITTED, &value);
        cap_set_flag(kept, CAP_PERMITTED, 1, &wanted[i], value);
        cap_set_flag(kept, CAP_EFFECTIVE, 1, &wanted[i], value);
    }
    bool is_done = kept && cap_set_proc(kept) == 0;
    cap_free(held);
    cap_free(kept);
    return is_done;
}

bool sandbox_limit_memory(u64 gib)
{
    struct rlimit memory;
    if (!CAN_LIMIT_MEMORY || getrlimit(RLIMIT_DATA, &memory) != 0)
        return !CAN_LIMIT_MEMORY;
    memory.rlim_cur = memory.rlim_max = memory.rlim_max < gib << 30 ? memory.rlim_max : gib << 30;
    return setrlimit(RLIMIT_DATA, &memory) == 0;
}

int sandbox_prepare(void)
{
    static const cap_value_t to_be_any_user[] = {CAP_SETUID, CAP_SETGID, CAP_DAC_READ_SEARCH};
    if (prctl(PR_GET_SECCOMP) < 0 || !make_filter())
        return -ENOSYS;
    bool is_done = keep_capabilities(to_be_any_user, COUNT_OF(to_be_any_user)) &&
                   prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
    return is_done ? 0 : -errno;
}

bool sandbox_become(struct reader reader, int user_namespace)
{
    u32 uid = reader.is_set ? reader.uid : NOBODY, gid = reader.is_set ? reader.gid : NOBODY;
    /* Without the capabilities, or in a user namespace that has no such user, the parser keeps the daemon's uid. */
    if (setgroups(0, NULL) == 0 && setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) != 0 && errno != EINVAL &&
        errno != EPERM)
        return false;
    /* If this fails, as for the namespace that the parser is in already, the file may still open. */
    if (user_namespace >= 0)
        setns(user_namespace, CLONE_NEWUSER);
    return sandbox_drop_capabilities();
}

/* A daemon that may not change its groups can still read for VMs that have the same. */
static bool has_groups(const struct task_rights *rights)
{
    gid_t groups[TASK_MAX_GROUPS];
    return getgroups(COUNT_OF(groups), groups) == (int)rights->group_count &&
           memcmp(groups, rights->groups, rights->group_count * sizeof *groups) == 0;
}

bool sandbox_take_rights(const struct task_rights *rights, int user_namespace)
{
    if ((setgroups(rights->group_count, rights->groups) != 0 && !has_groups(rights)) ||
        setresgid(rights->gid, rights->gid, rights->gid) != 0 || setresuid(rights->uid, rights->uid, rights->uid) != 0)
        return false;
    /* Only the uid that made a namespace may enter it. Others do without the capability that they have there. */
    bool is_in_namespace = user_namespace < 0 || setns(user_namespace, CLONE_NEWUSER) == 0;
    return keep_capabilities(&(cap_value_t){CAP_DAC_READ_SEARCH}, rights->reads_any_file && is_in_namespace) &&
           prctl(PR_SET_DUMPABLE, 0) == 0;
}

bool sandbox_drop_capabilities(void)
{
    return keep_capabilities(NULL, 0) && prctl(PR_SET_DUMPABLE, 0) == 0;
}

bool sandbox_close(void)
{
    return seccomp_load(filter) == 0;
}
