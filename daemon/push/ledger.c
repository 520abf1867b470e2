#include "daemon/push/ledger.h"

#include "util/duration.h"

#include <errno.h>

static void note_drop(struct ledger *ledger, const struct answer *answer, const struct vm_info *vm, uint64_t samples)
{
    if (!ledger->is_dropping)
        ledger->rejected_samples_before = ledger->status.rejected_samples;
    ledger->status.rejected_requests++;
    ledger->status.rejected_samples += samples;
    error_set(&ledger->last_drop, -EIO, "%s samples were dropped, the last of %.60s (pid %u): %s",
              count_format(ledger->status.rejected_samples - ledger->rejected_samples_before).text, basename(vm->image),
              vm->pid, answer->error.message);
    ledger->is_dropping = ledger->has_dropped_in_window = true;
}

void ledger_add_answer(struct ledger *ledger, const struct answer *answer, const struct vm_info *vm, uint64_t samples)
{
    bool was_in_outage = ledger->is_in_outage, was_dropping = ledger->is_dropping;
    pthread_mutex_lock(&ledger->lock);
    ledger->is_in_outage = answer->kind == ANSWER_TRY_AGAIN;
    if (answer->kind == ANSWER_ACCEPTED) {
        ledger->status.accepted_requests++;
        ledger->status.sent_samples += samples;
    } else if (answer->kind == ANSWER_REJECTED) {
        note_drop(ledger, answer, vm, samples);
    } else {
        ledger->status.failed_requests++;
        ledger->status.error = answer->error;
    }
    pthread_mutex_unlock(&ledger->lock);

    if (ledger->is_dropping && !was_dropping)
        log_warning("a pushed profile was rejected: %s", ledger->last_drop.message);
    else if (ledger->is_in_outage && !was_in_outage)
        log_warning("cannot push for now: %s", answer->error.message);
    else if (!ledger->is_in_outage && was_in_outage)
        log_info("pushing again");
    else if (answer->kind != ANSWER_ACCEPTED)
        log_debug("cannot push: %s", answer->error.message);
}

void ledger_add_expired(struct ledger *ledger, uint64_t ns)
{
    log_warning("%s of history grew too old to push; it can still be read on this host", duration_format(ns).text);
    pthread_mutex_lock(&ledger->lock);
    ledger->status.expired_ns += ns;
    pthread_mutex_unlock(&ledger->lock);
}

/* That the server takes one VM's profile does not end the dropping of another's: only a whole window does. */
void ledger_end_window(struct ledger *ledger, uint64_t sent_until_ns)
{
    if (ledger->is_dropping && !ledger->has_dropped_in_window)
        log_info("no profile is rejected any more; %s samples were dropped, and can still be read on this host",
                 count_format(ledger->status.rejected_samples - ledger->rejected_samples_before).text);
    pthread_mutex_lock(&ledger->lock);
    ledger->status.sent_until_ns = sent_until_ns;
    ledger->is_dropping = ledger->has_dropped_in_window;
    ledger->has_dropped_in_window = false;
    pthread_mutex_unlock(&ledger->lock);
}

void ledger_status(struct ledger *ledger, struct push_status *status)
{
    pthread_mutex_lock(&ledger->lock);
    *status = ledger->status;
    status->is_failing = ledger->is_in_outage || ledger->is_dropping;
    if (!ledger->is_in_outage)
        status->error = ledger->last_drop;
    pthread_mutex_unlock(&ledger->lock);
}
