#include "daemon/sample/timers.h"

#include "util/clock.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

enum {
    MAX_ATTEMPTS = 4,
};

struct threads {
    uint32_t count, ids[MAX_TIMED_THREADS], left_out;
};

static void add_thread(void *context, uint32_t tid)
{
    struct threads *threads = context;
    if (threads->count < MAX_TIMED_THREADS)
        threads->ids[threads->count++] = tid;
    else
        threads->left_out++;
}

static int list_threads(const struct task *task, struct threads *threads)
{
    *threads = (struct threads){0};
    int status = task_visit_threads(task, add_thread, threads);
    return is_shortage(status) ? status : 0;
}

/* Past this limit the kernel drops ticks without a word. A longer period keeps the weights right. */
static uint64_t shortest_period_ns(void)
{
    uint64_t rate = proc_max_sample_rate();
    return rate ? NS_PER_S / rate * 5 / 4 : 0;
}

static int open_on_threads(struct timers *timers, const struct threads *threads, int program_fd, uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period_ns,
        .disabled = 1,
        .inherit = 1,
        .inherit_thread = 1,
        .remove_on_exec = 1,
    };
    for (uint32_t i = 0; i < threads->count; i++) {
        int fd = (int)syscall(SYS_perf_event_open, &attributes, threads->ids[i], -1, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0 && errno == ESRCH)
            continue;
        if (fd < 0)
            return -errno;
        ARRAY_PUSH(&timers->fds, fd);
        if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
            return -errno;
    }
    return 0;
}

int timers_open(struct timers *timers, const struct task *task, int program_fd, uint64_t period_ns)
{
    uint64_t shortest_ns = shortest_period_ns();
    struct threads before, after;
    int status = list_threads(task, &after);
    /* A thread that starts meanwhile may or may not have inherited a timer, so then begin again. */
    for (int attempt = 0; status == 0 && attempt < MAX_ATTEMPTS; attempt++) {
        before = after;
        timers_stop(timers);
        status = open_on_threads(timers, &before, program_fd, period_ns > shortest_ns ? period_ns : shortest_ns)
                     ?: list_threads(task, &after);
        if (memcmp(&before, &after, sizeof before) == 0)
            break;
    }
    if (status < 0) {
        timers_stop(timers);
        return status;
    }
    timers->period_ns = period_ns;
    timers->untimed_threads = after.left_out;
    return 0;
}

void timers_replace(struct timers *timers, const struct timers *opened)
{
    ARRAY_FOREACH (fd, &timers->fds)
        ioctl(*fd, PERF_EVENT_IOC_DISABLE, 0);
    ARRAY_FOREACH (fd, &opened->fds)
        ioctl(*fd, PERF_EVENT_IOC_ENABLE, 0);
    timers_stop(timers);
    *timers = *opened;
}

void timers_stop(struct timers *timers)
{
    ARRAY_FOREACH (fd, &timers->fds)
        close(*fd);
    ARRAY_FREE(&timers->fds);
    timers->period_ns = 0;
}
