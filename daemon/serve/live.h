/* A recording from now on: its parameters, and a request that waits for it. */
#pragma once

#include "daemon/serve/download.h"

#include <cJSON.h>

#define LIVE_PARAMETERS "subprocesses seconds rate mode"

enum {
    LIVE_DEFAULT_RATE_HZ = 997,
};

int live_parse(struct recording_options *options, const struct parameters *parameters, struct error *error);

int live_parse_mode(enum profile_mode *mode, const struct parameters *parameters, struct error *error);

/* Gives the object its member `notes`. */
void live_add_notes(cJSON *object, const note_list *notes);

/* Records for the options' duration, or until the target ends, and answers with the profile. */
int live_send(struct request *request, struct target *target, const struct recording_options *options,
              const struct download *download);
