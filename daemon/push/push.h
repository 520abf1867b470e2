/* Sends history to Pyroscope, window by window and VM by VM.
 *
 * The store is the only queue. A cursor on disk says how far the server has accepted it, so an outage or a restart
 * takes no memory and loses nothing that is younger than the server's age limit. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/store/history.h"

struct push_options {
    char *url; /* NULL where nothing is pushed */
    char *auth_file, *ca_file, *tenant;
    uint64_t interval_ns, max_age_ns;
    bool insecure_http;
    struct group_keys by; /* what becomes a label of each sample */
};

struct push_source {
    struct engine *engine;
    struct history *history;
    const char *state_dir, *host;
};

struct push;

/* Checks the options, which must outlive the push. It starts no thread, so capabilities can still be dropped
 * afterwards. */
int push_open(struct push **opened, const struct push_options *options, const struct push_source *source,
              struct error *error);
int push_start(struct push *push, struct error *error);

/* Takes a few seconds at most to send what is left. Remove history's sink first, and close history afterwards. */
void push_close(struct push *push);

/* The counts are since the daemon started. */
struct push_status {
    bool is_failing;    /* the last request failed, or a profile was dropped in this window or the one before */
    struct error error; /* why */
    uint64_t sent_until_ns;
    uint64_t accepted_requests, failed_requests, rejected_requests;
    uint64_t sent_samples, rejected_samples;
    uint64_t expired_ns; /* history that grew too old before it could be sent */
};

void push_status(struct push *push, struct push_status *status);
