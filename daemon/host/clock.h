/* The daemon's time. Every moment that the daemon keeps, in memory or in history, is in steady time: the host's
 * monotonic clock plus a constant. It equals Unix time until the wall clock is set or the host sleeps, and then just
 * goes on. So no code has to reckon with a step. A time becomes Unix time only as it leaves the daemon, and the other
 * way round. History carries steady time over to the next daemon.
 *
 * Every function may be called from any thread. */
#pragma once

#include "daemon/host/clock_map.h"
#include "util/clock.h"

uint64_t steady_ns(void);

/* Notes a step of the wall clock. Each function below does so too, but a step is dated to when it is noted, so call
 * this about once a second. Returns steady time less monotonic_ns(). */
uint64_t clock_watch(void);

/* Both keep 0, which means "no time". */
uint64_t clock_to_unix(uint64_t time_ns);
uint64_t clock_from_unix(uint64_t time_ns);

/* Unix time less steady time at that moment. */
int64_t clock_offset_at(uint64_t time_ns);

/* The steady time that long before `now_ns`, or 0. The time in which the host was off or asleep counts. */
uint64_t clock_before(uint64_t now_ns, uint64_t length_ns);

/* The same for deleting what is old. Only the wall clock tells how long the host was off or asleep, so that time counts
 * once the clock has run evenly for an hour. */
uint64_t clock_surely_before(uint64_t now_ns, uint64_t length_ns);

/* A process's start as /proc gives it to the daemon: in ticks since the host's boot, whatever the time namespace; and
 * the time since such a start. */
uint64_t clock_host_ticks(uint64_t proc_ticks);
uint64_t clock_age_of(uint64_t host_ticks);

struct clock_state {
    char boot_id[40];
    uint64_t base_ns;      /* steady time less monotonic_ns() */
    uint64_t suspended_ns; /* since boot */
    struct clock_map map;
};

/* The caller frees it. */
struct clock_state *clock_copy(void);

/* It grows when the state changes, and is never 0. */
uint64_t clock_revision(void);

/* Goes on from an earlier daemon's state, whose last known moment was `last_ns`. No other thread may run yet. */
void clock_resume(const struct clock_state *earlier, uint64_t last_ns);
