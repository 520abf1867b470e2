/* What recordings and selections draw on. It is constant while the daemon serves. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/host/account.h"

struct recording_source {
    struct engine *engine;
    struct accounts *accounts;
    const char *labels; /* the daemon's own: KEY=VALUE,KEY=VALUE */
    const char *host;
};
