/* Whether the daemon can do its job. Nothing that one user does to their own VMs or their own share counts, since a
 * supervisor may restart a daemon that is failing. It never waits for the engine's loop. */
#pragma once

#include "daemon/serve/service.h"
#include "util/log.h"

enum health_part {
    HEALTH_DESCRIPTORS,
    HEALTH_PARSER,
    HEALTH_SAMPLING,
    HEALTH_HISTORY,
    HEALTH_TOKENS,
    HEALTH_SOCKET,
    HEALTH_PART_COUNT,
};

struct health {
    bool is_failing;
    struct error problems[HEALTH_PART_COUNT]; /* empty for a part that works, or is off */
};

const char *health_part_name(enum health_part part);
void health_check(const struct service *service, struct health *health);
