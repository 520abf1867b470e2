/* The daemon's side of the parsers. libelf and libdw read files that any user can craft, so they run only in
 * short-lived processes without privileges, under a system-call filter and limits on time and memory. */
#pragma once

#include "daemon/symbolize/parser/protocol.h"
#include "util/log.h"

#include <sys/types.h>

struct spawner;

/* It forks, so the program must have no threads yet. */
int spawner_new(struct spawner **spawner, struct error *error);
void spawner_free(struct spawner *spawner);

/* Returns the socket of a new parser, or a negative errno. Closing the socket ends the parser. `debug_fd` may be -1.
 * Safe from any thread, and never waits. */
int spawner_start_parser(struct spawner *spawner, int fd, int debug_fd);

int parser_send(int parser, enum parser_operation operation, u64 address);

/* Sends, and waits within the time limit. Returns the size of the reply, or a negative errno. */
ssize_t parser_ask(int parser, enum parser_operation operation, u64 address, void *reply, size_t reply_size);
