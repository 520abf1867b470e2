/* Puts a dump of each VM into history once an interval, as far as a budget of CPU time allows. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/model/dump_ledger.h"
#include "daemon/store/history.h"

struct dump_schedule;

int dump_schedule_start(struct dump_schedule **started, struct engine *engine, struct history *history,
                        struct dump_ledger *ledger, uint64_t interval_ns, struct error *error);

/* Afterwards nothing more is put into history. Returns false if a VM still holds up a dump: the engine and the ledger
 * must then not be freed. */
bool dump_schedule_stop(struct dump_schedule *schedule);
