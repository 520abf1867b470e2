/* The options that say which VMs, and which time of their history. */
#pragma once

#include "client/api.h"
#include "client/arguments.h"
#include "util/buffer.h"

extern const struct option_spec target_options[];
extern const struct option_spec range_options[];

struct target {
    uint32_t pid;
    const char *vm_id;
    char **command; /* to launch; it is not in the query, since each route has its own way to follow it */
    bool is_given;
};

/* Adds the target to `query`. */
int target_parse(struct target *target, const struct arguments *arguments, struct buffer *query, struct error *error);
/* The same, where one is required. */
int target_parse_required(struct target *target, const struct arguments *arguments, struct buffer *query,
                          struct error *error);

/* Gets the VMs that `query` selects, and passes on the daemon's warnings that some may be missing. */
int target_list_vms(struct connection *connection, const struct buffer *query, cJSON **vms, struct error *error);
/* Only those warnings, unless the target is one VM. Returns whether there were any. */
bool target_warn_of_missing(const struct target *target, struct connection *connection);

bool range_is_given(const struct arguments *arguments);
/* Adds the range to `query`, if there is one. Times are read here, in the zone of the user and not of the daemon. */
int range_parse(const struct arguments *arguments, struct buffer *query, struct error *error);
