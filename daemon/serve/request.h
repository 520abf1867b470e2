/* One request, as a route sees it. Each connection has a thread of its own, so a route may take its time. */
#pragma once

#include "daemon/model/caller.h"
#include "daemon/serve/parameters.h"
#include "daemon/serve/service.h"
#include "util/buffer.h"

#include <poll.h>

struct request {
    const struct service *service;
    struct MHD_Connection *connection;
    struct caller caller;
    struct account *account; /* the caller's; not for a public route */
    const char *method, *path;
    char *argument; /* what the * in the route's path stood for */
    struct parameters parameters;
    struct buffer body;
    const struct route *route;
    bool holds_query;
    struct recording *recording; /* one that was started as KEPT_BY_REQUEST; it is removed with the request */

    struct error error;
    unsigned status;
    struct MHD_Response *response; /* set through reply.h */
};

/* NULL if the header is absent. */
const char *request_header(const struct request *request, const char *name);

/* The events that make a reply pointless: the client has gone, or the daemon is stopping. Unlike the request, a hangup
 * stays valid while a stream is written. */
struct hangup {
    struct pollfd events[2];
};

struct hangup request_hangup(const struct request *request);

/* Returns 0 after `ns`, or -ECANCELED as soon as the client has gone or the daemon is stopping. */
int hangup_wait(struct hangup *hangup, uint64_t ns, struct error *error);

/* Counts the request among the caller's queries until its reply has been sent. Returns 0 or -EDQUOT. */
int request_begin_query(struct request *request);

void request_free(struct request *request);
