/* Takes a dump of a running VM. */
#pragma once

#include "daemon/inspect/inspection.h"
#include "daemon/model/dump_ledger.h"

/* Never stops or signals the VM. Reusing the `finder` of this VM's earlier dumps saves reading most of the heap.
 * The ledger gives the Processes their ids, and learns of the deadlocks.
 * Blocks and lines take some seconds more where the texts are slow to come. Fails only as inspection_check_alive()
 * does. */
int dump_take(struct dump *dump, struct inspection *inspection, struct cog_process_finder *finder,
              struct dump_ledger *ledger, enum frame_detail details, struct error *error);
