#include "client/caller.h"

#include <ctype.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static bool read_id(const char *variable, uint32_t *id)
{
    const char *text = getenv(variable);
    if (!text || !isdigit((unsigned char)*text))
        return false;
    char *end;
    unsigned long long value = strtoull(text, &end, 10);
    *id = value;
    return !*end && value < UINT32_MAX;
}

bool caller_used_sudo(uid_t *uid, gid_t *gid)
{
    if (geteuid() != 0 || !read_id("SUDO_UID", uid) || *uid == 0)
        return false;
    if (!read_id("SUDO_GID", gid)) {
        const struct passwd *account = getpwuid(*uid);
        *gid = account ? account->pw_gid : *uid;
    }
    return true;
}

int caller_become(void)
{
    unsetenv("ST_SPY_TOKEN");
    prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0);
    uid_t uid;
    gid_t gid;
    if (!caller_used_sudo(&uid, &gid))
        return 0;

    const struct passwd *account = getpwuid(uid);
    if (account) {
        setenv("HOME", account->pw_dir, true);
        setenv("USER", account->pw_name, true);
        setenv("LOGNAME", account->pw_name, true);
    }
    if ((account ? initgroups(account->pw_name, gid) : setgroups(0, NULL)) < 0 || setresgid(gid, gid, gid) < 0 ||
        setresuid(uid, uid, uid) < 0)
        return -errno;
    return 0;
}
