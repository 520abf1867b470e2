/* The connection to Pyroscope, and what its answers mean. */
#pragma once

#include "daemon/push/push.h"

struct sender;

/* Checks the URL and the files. Call it before the program has threads. */
int sender_new(struct sender **made, const struct push_options *options, struct error *error);
void sender_free(struct sender *sender);

enum answer_kind {
    ANSWER_ACCEPTED,
    ANSWER_TRY_AGAIN, /* also for wrong credentials or a wrong URL, which the operator can mend */
    ANSWER_TOO_LARGE,
    ANSWER_REJECTED, /* waiting does not make the server take this profile, though it takes others */
};

struct answer {
    enum answer_kind kind;
    long status; /* 0 where there was no answer */
    /* These two tell more of ANSWER_TRY_AGAIN. */
    bool is_over_rate;
    bool may_concern_profile; /* a firewall's rule or a bug in the server gives such a status to single profiles too */
    bool is_out_of_time;      /* it was rejected for its time */
    uint64_t retry_after_ns;  /* 0 unless the server says */
    struct error error;
};

void sender_post(struct sender *sender, const char *body, struct answer *answer);

/* Safe from any thread. Requests fail once the monotonic clock has passed `deadline_ns`. */
void sender_set_deadline(struct sender *sender, uint64_t deadline_ns);
