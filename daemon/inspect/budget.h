/* A share of one core, for work whose cost is known only afterwards. */
#pragma once

#include "util/clock.h"

#include <stdbool.h>

/* Unused allowance is saved up, but no more than accrues in this time. */
#define BUDGET_SAVINGS_NS (600 * NS_PER_S)

/* A zeroed budget has its full savings. Times are monotonic. */
struct budget {
    uint64_t spent_until_ns; /* shifted by BUDGET_SAVINGS_NS, so as not to go negative soon after boot */
};

static inline bool budget_allows(const struct budget *budget, uint64_t now_ns)
{
    return budget->spent_until_ns <= now_ns + BUDGET_SAVINGS_NS;
}

/* Charges work that took `cost_ns` to a budget of 1/`parts` of a core. */
static inline void budget_charge(struct budget *budget, uint64_t cost_ns, uint32_t parts, uint64_t now_ns)
{
    budget->spent_until_ns = (budget->spent_until_ns > now_ns ? budget->spent_until_ns : now_ns) + cost_ns * parts;
}
