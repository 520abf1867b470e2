/* Puts the engine, history and the servers together, in the order that keeps secrets and capabilities in bounds. */
#pragma once

#include "daemon/options.h"

struct daemon;

/* Call it before the program has threads. The options must outlive the daemon. */
int daemon_start(struct daemon **result, const struct options *options, struct error *error);

/* Ends the requests, writes what is left of history, and removes the socket. */
void daemon_stop(struct daemon *daemon);
