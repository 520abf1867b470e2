#include "daemon/sample/perf_access.h"

#include "util/memory.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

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
