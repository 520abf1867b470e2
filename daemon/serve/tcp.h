/* The daemon's TCP address, and its keys for TLS. */
#pragma once

#include "util/buffer.h"
#include "util/log.h"

#include <netinet/in.h>

union tcp_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* 127.0.0.1:8710, [::1]:8710, localhost:8710, or a port alone, which is on loopback. */
int tcp_address_parse(union tcp_address *address, const char *text, struct error *error);
bool tcp_address_is_loopback(const union tcp_address *address);

/* Returns ADDRESS:PORT, to free(). `host`, if given, replaces a wildcard address such as 0.0.0.0. */
char *tcp_address_format(const union tcp_address *address, const char *host);

/* Returns a listening descriptor. A port of 0 is replaced by the one that the kernel chose. */
int tcp_listen(union tcp_address *address, struct error *error);

struct tls_keys {
    struct buffer certificate, key;
};

/* Reads both files, and checks that they belong together. Free the keys also after a failure. */
int tls_keys_load(struct tls_keys *keys, const char *certificate_path, const char *key_path, struct error *error);
void tls_keys_free(struct tls_keys *keys);
