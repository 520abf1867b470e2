/* The tables `watch` and `gaps`. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/watch.h"

/* Call it within a transaction, and again after each clock_table_save(). */
void watch_table_save(struct database *database, const struct watch_state *state, bool with_gaps);

/* Leaves the watch as it is if the store has none. No other thread may use it yet. */
void watch_table_load(struct database *database, struct watch *watch);
