/* Reads a target from a request. */
#pragma once

#include "daemon/record/target.h"
#include "daemon/serve/parameters.h"

#define TARGET_PARAMETERS "pid vm image label all"

/* Where the parameters name none, the kind is TARGET_NONE, which selects all. Free it also after a failure. */
int target_parse(struct target *target, const struct parameters *parameters, const struct caller *caller,
                 struct error *error);
/* The same, but naming none is an error. */
int target_require(struct target *target, const struct parameters *parameters, const struct caller *caller,
                   struct error *error);
/* From the PID or ID in a route's path. */
int target_parse_name(struct target *target, const char *name, const struct caller *caller, struct error *error);
