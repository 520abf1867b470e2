/* Accepts the connections of one listening socket, on a thread of its own.
 *
 * libmicrohttpd could, but it spins while the daemon is out of descriptors, and nobody can then ask what is wrong. */
#pragma once

#include "daemon/serve/unix_socket.h"

#include <sys/socket.h>

struct acceptor;

struct acceptor_options {
    int listen_fd;             /* taken over */
    struct unix_socket *claim; /* if given, the socket is made again when its file has been deleted */
    bool (*has_room)(void *context);
    void (*take)(void *context, int fd, const struct sockaddr *peer, socklen_t peer_size);
    void *context;
};

int acceptor_start(struct acceptor **result, const struct acceptor_options *options, struct error *error);
void acceptor_stop(struct acceptor *acceptor);
