/* A share of one core, for work whose cost is known only afterwards. */
#pragma once

#include "util/clock.h"

#include <stdbool.h>

/* What is not used is saved, for this long. */
#define BUDGET_SAVINGS_NS (600 * NS_PER_S)

/* A zeroed one has its full savings. Times are monotonic. */
struct budget {
    uint64_t spent_until_ns; /* BUDGET_SAVINGS_NS ahead, since the clock may have started just now */
};

static inline bool budget_allows(const struct budget *budget, uint64_t now_ns)
{
    return budget->spent_until_ns <= now_ns + BUDGET_SAVINGS_NS;
}

/* The share is one part in `parts`. */
static inline void budget_charge(struct budget *budget, uint64_t cost_ns, uint32_t parts, uint64_t now_ns)
{
    budget->spent_until_ns = (budget->spent_until_ns > now_ns ? budget->spent_until_ns : now_ns) + cost_ns * parts;
}
