/* Which daemon a command talks to, and with what token. */
#pragma once

#include "client/arguments.h"
#include "client/private_daemon.h"

#include <curl/curl.h>

#define DEFAULT_SOCKET "/run/st-spy/st-spy.sock"

struct connection {
    const char *name;        /* for messages */
    const char *socket_path; /* NULL for a URL */
    char *url;               /* with no slash at the end */
    char *token;
    long patience_s;    /* how long the daemon may be silent; 0 for the usual */
    bool expects_delay; /* so a reply that is slow to begin gets no warning */
    struct private_daemon private_daemon;
    CURL *curl;
    CURLM *multi;
};

enum daemon_need {
    ANY_DAEMON,
    RESIDENT_DAEMON, /* for history and the page, which a private one lacks */
};

/* Zero the connection first, and close it whatever this returns. */
int connection_open(struct connection *connection, const struct arguments *arguments, enum daemon_need need,
                    struct error *error);
void connection_close(struct connection *connection);

/* A launched command can only be seen by this host's daemon. */
int connection_require_local(const struct connection *connection, struct error *error);

#define AUTO_CONNECTION __attribute__((cleanup(connection_close)))
