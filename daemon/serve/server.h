/* Serves the routes on one listening socket, with a thread for each connection. */
#pragma once

#include "daemon/serve/connections.h"
#include "daemon/serve/service.h"

struct server;

struct server_options {
    int listen_fd; /* taken over */
    bool on_socket;
    const char *tls_certificate, *tls_key; /* PEM text that outlives the server; NULL for plain HTTP */
};

int server_start(struct server **result, const struct server_options *options, const struct service *service,
                 struct connections *connections, struct error *error);

/* Returns when every request has ended. Make `service->stop_fd` readable first. */
void server_stop(struct server *server);
