/* The tables `watch` and `gaps`. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/watch.h"

/* Call it within a transaction. */
void watch_table_save(struct database *database, const struct watch_state *state, bool with_gaps);

/* Leaves the watch as it is if the store has none. No other thread may use it yet. `last_ns` is the latest time in the
 * rest of the store. */
void watch_table_load(struct database *database, uint64_t last_ns, struct watch *watch);
