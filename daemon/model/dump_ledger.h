/* What the daemon remembers of each running VM from one dump to the next, whoever asked for them: the ids of its
 * Processes, and its deadlocks. Safe from any thread. */
#pragma once

#include "daemon/model/dump.h"
#include "daemon/model/vm_info.h"

enum {
    MAX_REMEMBERED_PROCESSES = 200000 /* of one payer's VMs */
};

struct dump_ledger;

struct deadlock_check {
    uint64_t time_ns; /* of its dump; 0 if there is none */
    uint32_t deadlocks;
    uint32_t stuck; /* their members, and those behind them */
};

/* `interval_ns` is that of the periodic dumps, or 0. */
struct dump_ledger *dump_ledger_new(uint64_t interval_ns);
void dump_ledger_free(struct dump_ledger *ledger);

/* Gives the dump's Processes their ids. Returns whether it is the VM's first. */
bool dump_ledger_enter(struct dump_ledger *ledger, const struct vm_info *vm, struct dump *dump);

/* Forgets the VMs that have ended. `running` was listed after `listed_ns`. */
void dump_ledger_keep_only(struct dump_ledger *ledger, const struct vm_info *running, size_t count, uint64_t listed_ns);

/* From the latest dump that found a deadlock or would have found any, unless that is too old to go by. */
struct deadlock_check dump_ledger_last_check(struct dump_ledger *ledger, const struct vm_info *vm, uint64_t now_ns);
