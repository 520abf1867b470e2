/* st-spyd's settings. One table serves the flags, the config file and --help. */
#pragma once

#include "daemon/engine/engine.h"
#include "daemon/push/push.h"
#include "daemon/serve/tcp.h"

#include <stdio.h>

struct options {
    char *socket, *state_dir, *web_dir, *config;
    char *tls_cert, *tls_key;
    bool listens;
    union tcp_address address;
    struct buffer labels, allowed_hosts; /* both with commas; never NULL */
    uint32_t rate_hz;
    uint64_t retention_ns, max_store_bytes;
    uint64_t dump_interval_ns; /* 0 for none */
    struct engine_options engine;
    struct push_options push;
    char *push_by;
    bool no_history, insecure_http, is_private, verbose;
    bool only_check, wants_help, wants_version;
};

/* The defaults, then the file of --config, then the other flags. Returns 0 or -EINVAL. Free them in either case. */
int options_parse(struct options *options, int argc, char *const *argv, struct error *error);
void options_free(struct options *options);

/* As a config file. */
void options_print(const struct options *options, FILE *out);
void options_print_help(FILE *out);
