/* Counters as people read them: levels, such as the heap's size, as they are, and running totals as their growth per
 * second. */
#pragma once

#include "cog/counters.h"

#include <stdint.h>

struct counter_figures {
    uint32_t known; /* a bit for each counter */
    double values[COUNTER_COUNT];
};

/* The counter's name in the API, such as "heap_used" or "scavenge_seconds". */
const char *counter_name(enum counter counter);

/* Converts a value to the API's unit: microseconds become seconds, and the rest stay as they are. */
double counter_in_unit(enum counter counter, double value);

/* The levels are those of `after`. A total that fell, because the image reset it, is not known. */
struct counter_figures counter_figures_between(const struct counter_reading *before,
                                               const struct counter_reading *after);

void counter_figures_add(struct counter_figures *sum, const struct counter_figures *added);
