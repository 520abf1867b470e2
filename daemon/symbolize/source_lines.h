/* Gives a profile's native frames their files, lines and inlined calls. */
#pragma once

#include "daemon/symbolize/binary.h"
#include "profile/profile.h"

/* `binaries` has an entry for each frame: the file that its address belongs to, or NULL. The call waits for parsers,
 * for a bounded time in all. */
void source_lines_add(struct profile *profile, struct binary *const *binaries);
