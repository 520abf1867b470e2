/* Shifts the clocks of one program, which has this library preloaded or linked. The file that SHIFTED_CLOCK names holds
 * a struct clock_shifts, and may be changed in place while the program runs. */
#include "tests/unit/util/shifted_clock.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000LL

static struct clock_shifts unshared;
struct clock_shifts *clock_shifts = &unshared;
static __typeof__(clock_gettime) *true_gettime;

__attribute__((constructor)) static void map_shifts(void)
{
    const char *path = getenv("SHIFTED_CLOCK");
    if (!path)
        return;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof *clock_shifts, PROT_READ, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        abort();
    close(fd);
    clock_shifts = mapped;
}

int clock_gettime(clockid_t clock, struct timespec *now) /* NOLINT: libc names its parameters otherwise */
{
    if (!true_gettime)
        true_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    int result = true_gettime(clock, now);
    if (result < 0 || (clock != CLOCK_REALTIME && clock != CLOCK_REALTIME_COARSE && clock != CLOCK_BOOTTIME))
        return result;
    int64_t ns = now->tv_sec * NS_PER_S + now->tv_nsec + clock_shifts->suspended_ns +
                 (clock == CLOCK_BOOTTIME ? 0 : clock_shifts->wall_ns);
    *now = (struct timespec){ns / NS_PER_S, ns % NS_PER_S};
    return 0;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) /* NOLINT */
{
    (void)zone;
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    *now = (struct timeval){exact.tv_sec, exact.tv_nsec / 1000};
    return 0;
}

time_t time(time_t *seconds) /* NOLINT */
{
    struct timespec exact;
    clock_gettime(CLOCK_REALTIME, &exact);
    return seconds ? *seconds = exact.tv_sec : exact.tv_sec;
}
