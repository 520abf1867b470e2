#include "daemon/serve/routes.h"

#include "daemon/serve/download.h"
#include "daemon/serve/live.h"
#include "daemon/serve/range.h"

#include <errno.h>

#define PROFILE_PARAMETERS TARGET_PARAMETERS " " LIVE_PARAMETERS " " RANGE_PARAMETERS

static const struct route routes[] = {
    {"GET", "/api/v1/vms", "past subprocesses " TARGET_PARAMETERS " " RANGE_PARAMETERS, route_get_vms,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/vms/*", "past", route_get_vm, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/vms/*/dump", "at detail group", route_get_dump, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/vms/*/heap", "growth paths retained " DOWNLOAD_PARAMETERS, route_get_heap, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/vms/*/heap/watch", "name growth stop", route_get_heap_watch, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/profile", PROFILE_PARAMETERS " " DOWNLOAD_PARAMETERS, route_get_profile, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/calltree", PROFILE_PARAMETERS " by detail " FILTER_PARAMETERS, route_get_call_tree,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/annotate", PROFILE_PARAMETERS " method by detail " FILTER_PARAMETERS, route_get_annotation,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/recordings", "", route_list_recordings, ROUTE_KNOWN_CALLER},
    {"POST", "/api/v1/recordings", TARGET_PARAMETERS " launched by detail " LIVE_PARAMETERS, route_start_recording,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/recordings/*", "", route_get_recording, ROUTE_KNOWN_CALLER},
    {"DELETE", "/api/v1/recordings/*", "", route_delete_recording, ROUTE_KNOWN_CALLER},
    {"POST", "/api/v1/recordings/*/stop", "", route_stop_recording, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/recordings/*/profile", DOWNLOAD_PARAMETERS, route_get_recording_profile, ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/recordings/*/calltree", "by detail " FILTER_PARAMETERS, route_get_recording_call_tree,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/recordings/*/annotate", "method by detail " FILTER_PARAMETERS, route_get_recording_annotation,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/top",
     TARGET_PARAMETERS " launched subprocesses rate mode by detail delay window limit stream poll", route_get_top,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/timeline", TARGET_PARAMETERS " " RANGE_PARAMETERS " points", route_get_timeline,
     ROUTE_KNOWN_CALLER},
    {"GET", "/api/v1/status", "", route_get_status, ROUTE_KNOWN_CALLER},
    {"POST", "/api/v1/tokens", "lifetime read_only", route_mint_token, ROUTE_SOCKET_ONLY},
    {"DELETE", "/api/v1/tokens", "", route_revoke_tokens, ROUTE_SOCKET_ONLY},
    {"GET", "/api/v1/openapi.json", "", route_get_openapi, ROUTE_KNOWN_CALLER},
    {"GET", "/debug/pprof/profile", TARGET_PARAMETERS " " LIVE_PARAMETERS " labels by detail unlisted", route_get_pprof,
     ROUTE_KNOWN_CALLER},
    {"GET", "/debug/pprof/targets", "", route_get_pprof_targets, ROUTE_KNOWN_CALLER},
    {"GET", "/metrics", "", route_get_metrics, ROUTE_KNOWN_CALLER},
    {"GET", "/healthz", NULL, route_get_health, ROUTE_PUBLIC},
    {"GET", NULL, NULL, route_get_page, ROUTE_PUBLIC},
};

/* Gives the segment that * stood for, as a string to free, or NULL if the path does not match. */
static char *match(const char *pattern, const char *path)
{
    size_t prefix = strcspn(pattern, "*");
    if (!pattern[prefix])
        return strcmp(pattern, path) == 0 ? xstrdup("") : NULL;
    if (strncmp(pattern, path, prefix) != 0)
        return NULL;
    size_t length = strcspn(path + prefix, "/");
    if (length == 0 || strcmp(pattern + prefix + 1, path + prefix + length) != 0)
        return NULL;
    return xasprintf("%.*s", (int)length, path + prefix);
}

/* Only public routes take HEAD, since their replies cost nothing to make. */
static bool takes_method(const struct route *route, const char *method)
{
    return strcmp(route->method, method) == 0 || (route->access == ROUTE_PUBLIC && strcmp(method, "HEAD") == 0);
}

int route_find(struct request *request, struct buffer *allowed)
{
    bool is_api = strncmp(request->path, "/api/", strlen("/api/")) == 0;
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (!route->path && (is_api || allowed->size))
            continue;
        char *argument = route->path ? match(route->path, request->path) : xstrdup(request->path);
        if (argument && takes_method(route, request->method)) {
            request->route = route;
            request->argument = argument;
            return 0;
        }
        if (argument)
            buffer_printf(allowed, "%s%s", allowed->size ? ", " : "", route->method);
        free(argument);
    }
    if (allowed->size)
        return error_set(&request->error, -EBADRQC, "this route takes %s, not %.20s", allowed->data, request->method);
    return error_set(&request->error, -ENOENT, "there is no route %.100s; /api/v1/openapi.json lists the routes",
                     request->path);
}
