/* Takes a window of history to the server, so that a VM whose profiles are refused holds up no other. */
#pragma once

#include "daemon/push/cursor.h"
#include "daemon/push/ledger.h"
#include "daemon/push/lessons.h"

/* A window is sent no sooner than this after its end, so that the engine can name the samples of a new VM. */
#define PUSH_SETTLING_NS NS_PER_S

/* Fill in the first group of fields, and zero the rest. Only the push thread uses it. */
struct courier {
    bool clocks_disagree; /* the host's and the server's */
    const struct push_options *options;
    const struct push_source *source;
    struct sender *sender;
    struct ledger *ledger;

    struct lessons lessons;
    ARRAY(struct cursor) sent_ahead; /* the ends of parts that were accepted before their turn */
    unsigned failures;               /* of the part whose turn it is */
    unsigned same_failures;          /* the last of those that all had `last_status` */
    long last_status;
    uint64_t retry_after_ns; /* what the last answer asked for, or 0 */
};

/* Sends the rest of the cursor's window, VM by VM, and calls `on_progress` whenever the cursor has moved. Returns false
 * if it must be called again later. */
bool courier_send_window(struct courier *courier, struct cursor *cursor, void (*on_progress)(void *context),
                         void *context);

/* False only if history surely has no samples in that time. */
bool courier_has_samples(const struct courier *courier, uint64_t from_ns, uint64_t to_ns);

void courier_free(struct courier *courier);
