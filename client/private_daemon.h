/* An st-spyd for the length of one command: with no history and no TCP, in a session of its own so that the
 * terminal's Ctrl-C misses it, and tied to a pipe so that it ends however this process does. */
#pragma once

#include "util/log.h"

#include <sys/types.h>

struct private_daemon {
    pid_t pid; /* 0 where there is none */
    int lifeline, socket_file;
    char socket_path[32];
};

bool private_daemon_is_possible(void);

/* Returns once it answers. Call private_daemon_stop() after a failure too. */
int private_daemon_start(struct private_daemon *daemon, struct error *error);
void private_daemon_stop(struct private_daemon *daemon);
