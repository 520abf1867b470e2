#include "daemon/sample/watchpoint.h"

#include "daemon/sample/perf_access.h"
#include "util/memory.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct perf_event_attr attributes_for(uint64_t address, bool is_off)
{
    return (struct perf_event_attr){
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(struct perf_event_attr),
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = address,
        .bp_len = HW_BREAKPOINT_LEN_8,
        .sample_period = 1,
        .disabled = is_off,
        .exclude_kernel = 1,
        .remove_on_exec = 1,
    };
}

static int open_event(uint32_t tid, uint64_t address)
{
    struct perf_event_attr attributes = attributes_for(address, true);
    int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static bool fires(int fd, volatile uint64_t *word)
{
    uint64_t hits = 0;
    if (ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) != 0)
        return false;
    *word = 1;
    return read(fd, &hits, sizeof hits) == sizeof hits && hits > 0;
}

bool watchpoints_work(struct error *error)
{
    static volatile uint64_t word;
    AUTO_CLOSE int fd = open_event(0, (uintptr_t)&word);
    if (fd >= 0 && fires(fd, &word))
        return true;
    if (fd >= 0 || fd == -ENOENT || fd == -EOPNOTSUPP)
        error_set(error, -ENOTSUP,
                  "this mode needs the processor's watchpoints, and this machine gives none; "
                  "use 'st-spyctl heap --growth' instead");
    else
        perf_explain(fd, error);
    return false;
}

int watchpoint_open(uint32_t tid, uint64_t address, int program_fd)
{
    int fd = open_event(tid, address);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) == 0)
        return fd;
    int status = -errno;
    close(fd);
    return status;
}

void watchpoint_move(int fd, uint64_t address)
{
    struct perf_event_attr attributes = attributes_for(address, false);
    ioctl(fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attributes);
}

void watchpoint_allow(int fd, uint32_t hits)
{
    ioctl(fd, PERF_EVENT_IOC_REFRESH, hits);
}
