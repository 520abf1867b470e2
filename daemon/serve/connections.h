/* Keeps count of open connections, so that nobody can use them all up.
 *
 * A connection is a stranger's until it is admitted for a user: on the socket at once, on TCP with its first token, and
 * in either case only within that user's share. A stranger's connection stays open so that it can be told why it is
 * refused, but when there are too many, the oldest is shut down. */
#pragma once

#include "daemon/host/account.h"
#include "daemon/model/caller.h"
#include "util/log.h"

struct connections;

struct connection {
    struct caller peer; /* from SO_PEERCRED; on TCP its uid is CALLER_UNKNOWN_UID */
    int fd;
    struct account *account; /* NULL until it is admitted */
};

struct connections *connections_new(struct accounts *accounts);
void connections_free(struct connections *connections);

/* The descriptor must stay open until connections_remove(). */
struct connection *connections_add(struct connections *connections, int fd, bool on_socket);
void connections_remove(struct connections *connections, struct connection *connection);

/* Returns 0 or -EDQUOT. */
int connections_admit(struct connections *connections, struct connection *connection, uint32_t uid,
                      struct error *error);
