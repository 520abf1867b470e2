/* The daemon's Unix socket. A lock file beside it tells a second daemon from a socket that a dead one left behind. */
#pragma once

#include "util/log.h"

#include <sys/types.h>

struct unix_socket;

/* Takes the lock, which a forked child does not inherit. */
int unix_socket_claim(struct unix_socket **result, const char *path, struct error *error);

/* Returns a listening descriptor. It changes the umask for a moment, so no other thread may share that. */
int unix_socket_listen(struct unix_socket *claim, mode_t mode, struct error *error);

/* If the socket's file has been deleted, this makes it again and replaces `*listen_fd`. */
void unix_socket_renew(struct unix_socket *claim, int *listen_fd);

/* Removes the socket and the lock file. */
void unix_socket_release(struct unix_socket *claim);
