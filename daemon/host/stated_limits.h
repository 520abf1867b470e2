/* The limits that replies and error messages state, as docs/security.md does. account.c enforces those that users
 * share. */
#pragma once

enum {
    LIMIT_VMS = 1024,
    LIMIT_VMS_PER_USER = 512,
    LIMIT_EXECUTABLES = 64,

    LIMIT_RECORDING_SECONDS = 24 * 60 * 60,
    LIMIT_RECORDINGS = 256,
    LIMIT_RECORDINGS_PER_USER = 64,
    LIMIT_RECORDED_MIB = 2048,
    LIMIT_RECORDED_MIB_PER_USER = 512,
    LIMIT_ABANDONED_SECONDS = 60,

    /* A query is a download, a read of history, a dump or a heap count. Each takes memory and a core while it lasts. */
    LIMIT_QUERIES = 32,
    LIMIT_QUERIES_PER_USER = 8,
    LIMIT_QUERY_WAIT_SECONDS = 3,
    LIMIT_HEAP_SECONDS = 20, /* for one dump or one count of a heap */
    /* Queries that decode history take the most memory, so fewer of them run at once, and the rest wait. */
    LIMIT_DECODERS = 3,
    LIMIT_DECODERS_PER_USER = 2,
    LIMIT_DECODER_WAIT_SECONDS = 30,
    /* So do searches for what holds a heap's objects, each in a process of its own. */
    LIMIT_HEAP_GRAPHS = 3,
    LIMIT_HEAP_GRAPHS_PER_USER = 1,
    LIMIT_HEAP_GRAPH_WAIT_SECONDS = 20,

    /* These are the watches of a heap that go on between requests. */
    LIMIT_WATCHES = 32,
    LIMIT_WATCHES_PER_USER = 8,
    LIMIT_UNASKED_WATCH_SECONDS = 300, /* a browser wakes a hidden page only once a minute */

    LIMIT_CONNECTIONS = 512,
    LIMIT_CONNECTIONS_PER_USER = 128,
    LIMIT_ANONYMOUS_CONNECTIONS = 128,
    LIMIT_IDLE_SECONDS = 120,

    LIMIT_BODY_BYTES = 16 * 1024,
    LIMIT_PARAMETERS = 64,
};
