/* libcurl, loaded on demand. With the libraries that it brings, it would cost every daemon several MiB. */
#pragma once

#include "util/log.h"

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(X)                                                                                           \
    X(global_init)                                                                                                     \
    X(easy_init)                                                                                                       \
    X(easy_setopt)                                                                                                     \
    X(easy_perform)                                                                                                    \
    X(easy_getinfo)                                                                                                    \
    X(easy_strerror)                                                                                                   \
    X(easy_cleanup)                                                                                                    \
    X(slist_append)                                                                                                    \
    X(slist_free_all)                                                                                                  \
    X(url)                                                                                                             \
    X(url_set)                                                                                                         \
    X(url_get)                                                                                                         \
    X(url_cleanup)                                                                                                     \
    X(free)

struct libcurl {
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name; // NOLINT(bugprone-macro-parentheses): a declarator
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

/* Call it before the program has threads. The library stays loaded. */
int libcurl_load(struct libcurl *curl, struct error *error);
