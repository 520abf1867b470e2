#pragma once

#include <stdint.h>

struct clock_shifts {
    _Atomic int64_t wall_ns;      /* added to the wall clock */
    _Atomic int64_t suspended_ns; /* added to it and to CLOCK_BOOTTIME, as by a suspend */
};

/* A program that links the library, and has no SHIFTED_CLOCK, may change these. */
extern struct clock_shifts *clock_shifts;
