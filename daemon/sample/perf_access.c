#include "daemon/sample/perf_access.h"

#include "daemon/host/proc.h"
#include "util/memory.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    HIGHEST_MAINLINE_PARANOIA = 2
};

bool perf_is_forbidden(void)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = 1,
    };
    AUTO_CLOSE int fd = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 && errno == EACCES;
}

int perf_explain(int status, struct error *error)
{
    int paranoia = status == -EACCES ? proc_perf_event_paranoid() : 0;
    if (paranoia > HIGHEST_MAINLINE_PARANOIA && perf_is_forbidden())
        return error_set(error, status,
                         "kernel.perf_event_paranoid is now %d, at which perf events need CAP_SYS_ADMIN, and st-spyd "
                         "runs without it; set it to 2, or restart st-spyd with that capability",
                         paranoia);
    const char *cure = is_shortage(status) ? "; check the daemon's limits of open files and memory"
                       : status == -EACCES || status == -EPERM
                           ? "; check the daemon's capabilities and security modules"
                           : "";
    return error_set(error, status, "the kernel refused a perf event (%s)%s", strerror(-status), cure);
}
