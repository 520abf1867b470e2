/* What became of the pushes, for status and the metrics. It logs changes of state only, so an outage or a refused VM
 * makes one line, and its end another. Only ledger_status() may be called from another thread than the push's. */
#pragma once

#include "daemon/push/sender.h"

#include <pthread.h>

struct ledger {
    pthread_mutex_t lock;
    struct push_status status;
    bool is_in_outage, is_dropping, has_dropped_in_window;
    struct error last_drop;
    uint64_t rejected_samples_before; /* when the dropping began */
};

/* `vm` may be NULL for an answer of the kind ANSWER_TRY_AGAIN. */
void ledger_add_answer(struct ledger *ledger, const struct answer *answer, const struct vm_info *vm, uint64_t samples);
void ledger_add_expired(struct ledger *ledger, uint64_t ns);
void ledger_end_window(struct ledger *ledger, uint64_t sent_until_ns);

void ledger_status(struct ledger *ledger, struct push_status *status);
