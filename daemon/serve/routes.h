/* The table of routes. Each route has a row in routes.c, a handler in routes/, and its part of openapi.json. */
#pragma once

#include "daemon/serve/request.h"

/* Answers through reply.h and returns 0; or sets `request->error` and returns a negative errno, from which
 * reply_error() makes the status. */
typedef int route_handler(struct request *request);

enum route_access {
    ROUTE_KNOWN_CALLER,
    ROUTE_PUBLIC, /* needs no token; its request has no caller to go by */
    ROUTE_SOCKET_ONLY,
};

struct route {
    const char *method;
    const char *path;       /* a * stands for one segment; NULL for whatever is outside /api/ and has no other row */
    const char *parameters; /* the names that it takes, separated by spaces; NULL to ignore all parameters */
    route_handler *handle;
    enum route_access access;
};

/* Sets `request->route` and `request->argument`. Fails with -ENOENT, or with -EBADRQC and the methods in `allowed`. */
int route_find(struct request *request, struct buffer *allowed);

route_handler route_get_vms, route_get_vm;
route_handler route_get_profile, route_get_call_tree;
route_handler route_start_recording, route_list_recordings, route_get_recording, route_stop_recording;
route_handler route_delete_recording, route_get_recording_profile, route_get_recording_call_tree;
route_handler route_get_annotation, route_get_recording_annotation;
route_handler route_get_dump;
route_handler route_get_heap, route_get_heap_watch, route_get_heap_retained;
int route_get_heap_paths(struct request *request, const char *class_name);
route_handler route_get_top;
route_handler route_get_timeline;
route_handler route_get_status, route_get_health, route_get_openapi;
route_handler route_mint_token, route_revoke_tokens;
route_handler route_get_metrics, route_get_pprof, route_get_pprof_targets;
route_handler route_get_page;
