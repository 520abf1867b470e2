/* The user who typed the command, which under sudo is not the one that it runs as. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* False unless this is root through another user's sudo. */
bool caller_used_sudo(uid_t *uid, gid_t *gid);

/* For a child: takes the caller's ids, groups and home, and drops the token. Returns 0 or a negative errno. */
int caller_become(void);
