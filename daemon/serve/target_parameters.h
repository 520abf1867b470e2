/* Reads a target from a request. */
#pragma once

#include "daemon/record/target.h"
#include "daemon/serve/parameters.h"

#define TARGET_PARAMETERS "pid vm image label all"

/* If the parameters name no target, its kind is TARGET_NONE, which selects all VMs. Free it even after a failure. */
int target_parse(struct target *target, const struct parameters *parameters, const struct caller *caller,
                 struct error *error);
/* As target_parse(), but naming no target is an error. */
int target_require(struct target *target, const struct parameters *parameters, const struct caller *caller,
                   struct error *error);
/* Reads a target from the pid or VM id in a route's path. */
int target_parse_name(struct target *target, const char *name, const struct caller *caller, struct error *error);
