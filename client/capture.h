/* What `record` and `annotate` share: which VMs and when, and a live recording from its start to its result. */
#pragma once

#include "client/recording.h"
#include "client/target.h"
#include "profile/format.h"

struct capture {
    const struct arguments *arguments;
    struct target target;
    enum profile_mode mode;
    struct buffer query; /* starts a recording, or reads history */
    size_t range_at;     /* where in `query` the range begins, which is its last part */
    struct connection connection;
    bool needs_stdout; /* for the result, so a launched command must not write there */
};

/* Adds the mode and the time to `query`, which has the target already. A recording is taken with the options' keys and
 * details. */
int capture_parse(struct capture *capture, struct format_options *options, struct error *error);

int capture_connect(struct capture *capture, struct error *error);

/* Records, and has `collect` fetch what it needs of the stopped recording. Returns the exit status. */
int capture_live(struct capture *capture, int (*collect)(void *context, const struct recording *, struct error *),
                 void *context);

/* As api_download(), but patient where a recording is at stake. */
int capture_fetch(struct capture *capture, const char *path, const struct buffer *query, FILE *out,
                  struct error *error);

void capture_free(struct capture *capture);
