/* Serves the routes on one listening socket, with a thread for each connection. */
#pragma once

#include "daemon/serve/connections.h"
#include "daemon/serve/service.h"
#include "daemon/serve/unix_socket.h"

struct server;

struct server_options {
    int listen_fd;                         /* taken over */
    struct unix_socket *claim;             /* NULL for TCP */
    const char *tls_certificate, *tls_key; /* PEM text that outlives the server; NULL for plain HTTP */
};

int server_start(struct server **result, const struct server_options *options, const struct service *service,
                 struct connections *connections, struct error *error);

/* Returns when every request has ended. Make `service->stop_fd` readable first. */
void server_stop(struct server *server);
