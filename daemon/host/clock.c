#include "daemon/host/clock.h"

#include "daemon/host/proc.h"
#include "util/duration.h"
#include "util/log.h"
#include "util/memory.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* NTP slews the monotonic clock together with the wall clock, so any more than a reading's error is a step. */
#define READING_NS NS_PER_MS
#define SMALLEST_STEP_NS (5 * (int64_t)NS_PER_MS)
#define CONFIRMATION_NS (3600 * NS_PER_S)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct clock_state state;
static uint64_t revision = 1, boottime_namespace_offset_ns;

struct reading {
    uint64_t monotonic_ns, unix_ns, suspended_ns;
};

static uint64_t boottime_ns(void)
{
    return clock_ns(CLOCK_BOOTTIME) - boottime_namespace_offset_ns;
}

/* Returns false if the thread was held up between the clocks each time. */
static bool read_clocks(struct reading *reading)
{
    for (int tries = 0; tries < 10; tries++) {
        reading->monotonic_ns = monotonic_ns();
        reading->unix_ns = unix_ns();
        reading->suspended_ns = boottime_ns() - reading->monotonic_ns;
        if (monotonic_ns() - reading->monotonic_ns < READING_NS)
            return true;
    }
    return false;
}

static void begin_era(const struct reading *reading, uint64_t last_ns, bool follows_pause)
{
    uint64_t now_ns = reading->monotonic_ns + state.base_ns;
    state.suspended_ns = reading->suspended_ns;
    clock_map_begin_era(&state.map, last_ns,
                        (struct era){.start_ns = now_ns,
                                     .offset_ns = (int64_t)(reading->unix_ns - now_ns),
                                     .follows_pause = follows_pause});
    revision++;
}

static uint64_t namespace_offset(const char *offsets, const char *clock)
{
    const char *line = strstr(offsets, clock);
    if (!line)
        return 0;
    char *rest;
    uint64_t seconds = (uint64_t)strtoll(line + strlen(clock), &rest, 10);
    return seconds * NS_PER_S + strtoull(rest, NULL, 10);
}

/* It runs before main(), so that no time is ever taken with the namespace's offset in it. */
__attribute__((constructor)) static void start_clock(void)
{
    AUTO_BUFFER struct buffer offsets = {0}, boot_id = {0};
    proc_read(PROC_SELF, "timens_offsets", &offsets);
    monotonic_namespace_offset_ns = namespace_offset(offsets.data, "monotonic");
    boottime_namespace_offset_ns = namespace_offset(offsets.data, "boottime");
    proc_read_at(AT_FDCWD, "/proc/sys/kernel/random/boot_id", &boot_id, sizeof state.boot_id);
    snprintf(state.boot_id, sizeof state.boot_id, "%.*s", (int)strcspn(boot_id.data, "\n"), boot_id.data);

    struct reading reading;
    read_clocks(&reading);
    state.base_ns = reading.unix_ns - reading.monotonic_ns;
    begin_era(&reading, 0, false);
}

uint64_t steady_ns(void)
{
    return monotonic_ns() + state.base_ns;
}

static const struct era *present_era(void)
{
    return &state.map.eras[state.map.count - 1];
}

/* Takes the lock, and notes a step. */
static void lock_clock(void)
{
    pthread_mutex_lock(&lock);
    struct reading reading;
    if (!read_clocks(&reading))
        return;
    uint64_t now_ns = reading.monotonic_ns + state.base_ns;
    int64_t step_ns = (int64_t)(reading.unix_ns - now_ns) - present_era()->offset_ns;
    bool has_slept = (int64_t)(reading.suspended_ns - state.suspended_ns) > SMALLEST_STEP_NS;
    if (!has_slept && llabs(step_ns) <= SMALLEST_STEP_NS)
        return;
    begin_era(&reading, now_ns, has_slept);
    if (!has_slept)
        log_info("the wall clock was set %s by %s", step_ns > 0 ? "forward" : "back",
                 duration_format(llabs(step_ns)).text);
}

static uint64_t unlock_clock(uint64_t result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

uint64_t clock_watch(void)
{
    lock_clock();
    return unlock_clock(state.base_ns);
}

uint64_t clock_to_unix(uint64_t time_ns)
{
    lock_clock();
    return unlock_clock(clock_map_to_unix(&state.map, time_ns));
}

uint64_t clock_from_unix(uint64_t time_ns)
{
    lock_clock();
    return unlock_clock(clock_map_from_unix(&state.map, time_ns));
}

int64_t clock_offset_at(uint64_t time_ns)
{
    return (int64_t)(clock_to_unix(time_ns) - time_ns);
}

uint64_t clock_before(uint64_t now_ns, uint64_t length_ns)
{
    lock_clock();
    return unlock_clock(clock_map_before(&state.map, now_ns, length_ns, true));
}

uint64_t clock_surely_before(uint64_t now_ns, uint64_t length_ns)
{
    lock_clock();
    return unlock_clock(
        clock_map_before(&state.map, now_ns, length_ns, now_ns >= present_era()->start_ns + CONFIRMATION_NS));
}

static uint64_t tick_ns(void)
{
    return NS_PER_S / sysconf(_SC_CLK_TCK);
}

/* A start before the namespace's zero has wrapped around in /proc, and wraps back here. */
uint64_t clock_host_ticks(uint64_t proc_ticks)
{
    return (proc_ticks * tick_ns() - boottime_namespace_offset_ns + tick_ns() / 2) / tick_ns();
}

uint64_t clock_age_of(uint64_t host_ticks)
{
    return later_of(boottime_ns(), host_ticks * tick_ns()) - host_ticks * tick_ns();
}

struct clock_state *clock_copy(void)
{
    lock_clock();
    struct clock_state *copy = xmemdup(&state, sizeof state);
    unlock_clock(0);
    return copy;
}

uint64_t clock_revision(void)
{
    lock_clock();
    return unlock_clock(revision);
}

void clock_resume(const struct clock_state *earlier, uint64_t last_ns)
{
    struct reading reading;
    read_clocks(&reading);
    state.map = earlier->map;
    last_ns = later_of(last_ns, present_era()->start_ns);
    revision++;
    /* A host that goes back to a snapshot keeps its boot's id. */
    if (*state.boot_id && strcmp(earlier->boot_id, state.boot_id) == 0 &&
        reading.monotonic_ns + earlier->base_ns >= last_ns) {
        state.base_ns = earlier->base_ns;
        state.suspended_ns = earlier->suspended_ns;
        return;
    }
    /* Steady time is Unix time again if that lies ahead, with room for the starts of VMs since this boot. */
    uint64_t earliest_ns = last_ns + (*earlier->boot_id ? reading.monotonic_ns + reading.suspended_ns : 0);
    state.base_ns = later_of(reading.unix_ns, earliest_ns) - reading.monotonic_ns;
    begin_era(&reading, last_ns, true);
}
