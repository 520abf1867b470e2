/* The daemon's side of the parsers. libelf, libdw and cog/source/ read files that any user can craft, so they run only
 * in short-lived processes without privileges, under a system-call filter and limits on time and memory. The spawner,
 * which forks those, is started again if it ends. All of this is safe from any thread. */
#pragma once

#include "daemon/symbolize/parser/protocol.h"
#include "util/log.h"

#include <sys/types.h>

struct spawner;

/* What a parser reads. The last two descriptors may be -1. */
struct parser_files {
    int fd, debug_fd, shared_fd;
    struct reader reader;
};

int spawner_new(struct spawner **spawner, struct error *error);
void spawner_free(struct spawner *spawner);

/* Fails with -EHOSTDOWN while no parser can be started. Call it every few seconds, so that a stall is noticed. */
int spawner_check(struct spawner *spawner, struct error *error);

/* Returns the socket of a new parser, or a negative errno: -EHOSTDOWN if spawner_check() has the reason. Closing the
 * socket ends the parser. It never waits. */
int spawner_start(struct spawner *spawner, enum parser_kind kind, struct parser_files files);
/* The same for PARSER_READS_ELF. */
int spawner_start_parser(struct spawner *spawner, struct parser_files files);

/* For a file that only its own user may open, as on their FUSE mount. `handle` is an O_PATH descriptor. Fails with a
 * negative errno if that user cannot read it either. */
int spawner_stat_as(struct spawner *spawner, struct reader reader, int handle, struct stat *file);

int parser_send(int parser, enum parser_operation operation, u64 address);

/* Never waits. Returns the size of the reply, -EAGAIN if there is none yet, or -EPIPE. Adds the parser's beats of CPU
 * time to `*beats`. */
ssize_t parser_receive(int parser, void *reply, size_t reply_size, u32 *beats);

/* When to give up on a request that is sent now. */
u64 parser_deadline_ns(void);
bool parser_is_readable_before(int parser, u64 deadline_ns);

/* Returns as parser_receive(), or -ETIMEDOUT. */
ssize_t parser_await(int parser, u64 deadline_ns, void *reply, size_t reply_size, u32 *beats);

/* Sends, and awaits the reply within the time limit. */
ssize_t parser_ask(int parser, enum parser_operation operation, u64 address, void *reply, size_t reply_size,
                   u32 *beats);

/* How long to leave a file alone after a parser has failed on it. The cause may pass, as when the parser was killed or
 * starved. If the file is to blame, the attempts take a few percent of a core. */
u64 parser_rest_ns(u32 beats);
