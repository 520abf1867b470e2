/* The tables `clock` and `eras`, which say how the store's times map to Unix time. */
#pragma once

#include "daemon/host/clock.h"
#include "daemon/store/database.h"

/* Past this, which is in the year 2116, a time or an offset is damage, and sums of them could overflow. */
#define MAX_STORED_TIME_NS (INT64_MAX / 2)

/* Writes the state of the daemon's clock. */
void clock_table_save(struct database *database);

/* Has the daemon's clock go on from where the store's stopped, which was not before `watched_ns`. Returns when the
 * store's clock began, or 0 for a store that no daemon has used. */
uint64_t clock_table_resume(struct database *database, uint64_t watched_ns);
