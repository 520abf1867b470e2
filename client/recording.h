/* A live recording, from arming it in the daemon to stopping it, with its progress on standard error. */
#pragma once

#include "client/api.h"
#include "client/launch.h"
#include "profile/profile.h"

struct recording {
    struct connection *connection;
    char *path;   /* in the API */
    cJSON *state; /* the daemon's last word on it */
    enum profile_mode mode;
    bool shows_progress;
    size_t announced_vms;
    bool announces_ends; /* of VMs, as they happen */
};

int recording_start(struct recording *recording, const struct buffer *query, struct error *error);

/* Returns when the recording has stopped: at its duration, at a signal, or at the end of the target. `launch` is
 * zeroed where no command was launched. */
int recording_follow(struct recording *recording, struct launch *launch, struct error *error);

/* Also discards it in the daemon. */
void recording_free(struct recording *recording);

size_t recording_running_vms(const cJSON *state);

/* Says why a VM has no Smalltalk frames, if that is so. */
void warn_if_not_sampled(const cJSON *vm);

/* What goes before a count of samples, where weights are not samples: "2 s of wall time, ". To be freed. */
char *recording_total_text(enum profile_mode mode, uint64_t total);
