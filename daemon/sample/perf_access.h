/* Whether the kernel gives the daemon perf events, and why not. Timers and watchpoints are such events. */
#pragma once

#include "util/log.h"

/* Whether it refuses this thread even the most harmless one, for want of privileges. Debian's and Ubuntu's kernels ask
 * for CAP_SYS_ADMIN, where kernel.perf_event_paranoid has a level that only they know. */
bool perf_is_forbidden(void);

/* Says why a perf event could not be opened, and what to do. `status` is the negative errno, which it returns. */
int perf_explain(int status, struct error *error);
