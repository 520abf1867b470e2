/* The parameters of a recording from now on. */
#pragma once

#include "daemon/serve/recording.h"

#define LIVE_PARAMETERS "subprocesses seconds rate mode"

enum {
    LIVE_DEFAULT_RATE_HZ = 997,
};

int live_parse(struct recording_options *options, const struct parameters *parameters, struct error *error);

/* Only CPU time is sampled. */
int live_check_mode(const struct parameters *parameters, struct error *error);
