/* The tables `clock` and `eras`, which say how the store's times map to Unix time. */
#pragma once

#include "daemon/host/clock.h"
#include "daemon/store/database.h"

/* Writes the state of the daemon's clock. */
void clock_table_save(struct database *database);

/* Has the daemon's clock go on from where the store's stopped. */
void clock_table_resume(struct database *database);
