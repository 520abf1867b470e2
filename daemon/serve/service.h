/* What the routes work with. It is filled in before the first request, and constant from then on. */
#pragma once

#include "daemon/record/source.h"

struct service {
    struct engine *engine;
    struct history *history;        /* NULL when history is off */
    struct push *push;              /* NULL without --push */
    struct recording_source source; /* the part of the service that record/ needs */
    struct recordings *recordings;
    struct named_watches *watches;
    struct dump_ledger *dump_ledger;
    struct tokens *tokens;     /* NULL when TCP is off */
    const char *labels;        /* the daemon's own: KEY=VALUE,KEY=VALUE */
    const char *web_dir;       /* NULL if the page was not built */
    const char *allowed_hosts; /* names for the Host header besides this host's, with commas */
    const char *socket_path;
    char host[256];
    char url[320];    /* of the page; empty when TCP is off */
    uint32_t rate_hz; /* of history */
    uint64_t started_ns;
    int stop_fd; /* readable once the daemon is stopping */
};
