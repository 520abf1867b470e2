#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

static inline uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline uint64_t later_of(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns > b_ns ? a_ns : b_ns;
}

/* What a time namespace adds to CLOCK_MONOTONIC. Only the daemon sets it. Being weak, it exists once in a program. */
__attribute__((weak)) uint64_t monotonic_namespace_offset_ns;

/* In the daemon this is the host's clock, with which the kernel stamps its records, also in a time namespace. */
static inline uint64_t monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC) - monotonic_namespace_offset_ns;
}

/* The wall clock, which may be set at any moment. The daemon uses steady_ns() of daemon/host/clock.h. */
static inline uint64_t unix_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

static inline struct timespec timespec_of(uint64_t ns)
{
    return (struct timespec){.tv_sec = (time_t)(ns / NS_PER_S), .tv_nsec = (long)(ns % NS_PER_S)};
}

/* A time of monotonic_ns(), for a call that waits until then on CLOCK_MONOTONIC. */
static inline struct timespec deadline_of(uint64_t time_ns)
{
    int64_t own_ns = (int64_t)(time_ns + monotonic_namespace_offset_ns);
    return timespec_of(time_ns > INT64_MAX / 2 ? time_ns : own_ns > 0 ? (uint64_t)own_ns : 0);
}
