/* Counters as people read them: levels as they are, and totals as their growth in a second. */
#pragma once

#include "cog/counters.h"

#include <stdint.h>

struct counter_figures {
    uint32_t known; /* a bit for each counter */
    double values[COUNTER_COUNT];
};

/* The API's name for it, such as "heap_used" or "scavenge_seconds". */
const char *counter_name(enum counter counter);

/* In the API's unit: seconds for microseconds. */
double counter_in_unit(enum counter counter, double value);

/* The levels are those of `after`. A total that fell, because the image reset it, is not known. */
struct counter_figures counter_figures_between(const struct counter_reading *before,
                                               const struct counter_reading *after);

void counter_figures_add(struct counter_figures *sum, const struct counter_figures *added);
