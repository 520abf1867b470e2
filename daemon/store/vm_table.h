/* The table `vms`: one row for each run of a VM. */
#pragma once

#include "daemon/store/database.h"
#include "daemon/store/history.h"

/* Adds the VM or brings it up to date. */
void vm_table_write(struct database *database, const struct vm_info *info, const char *daemon_labels, uint64_t now_ns);

/* Both give 0 or false if there is no such VM. */
int64_t vm_table_find(struct database *database, const char *id);
bool vm_table_read(struct database *database, int64_t row, struct history_vm *vm);

/* Samples of the VM from before that time are missing. */
void vm_table_note_loss(struct database *database, int64_t row, uint64_t end_ns);

/* Gives an end to the VMs that an earlier daemon left running. Those that still run are then written again. */
void vm_table_end_all(struct database *database);

struct vm_rows {
    ARRAY(int64_t) rows;
};

/* The first `limit` VMs that the query accepts, the newest first. */
void vm_table_select(struct database *database, const struct history_query *query, size_t limit, struct vm_rows *found);
