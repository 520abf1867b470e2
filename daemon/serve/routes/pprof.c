/* Go's route for a CPU profile, as Parca, Grafana Alloy and `go tool pprof` ask for it. */
#include "daemon/serve/download.h"
#include "daemon/serve/live.h"
#include "daemon/serve/routes.h"

#include <errno.h>

enum {
    DEFAULT_SECONDS = 30, /* as in Go */
};

int route_get_pprof(struct request *request)
{
    const struct parameters *parameters = &request->parameters;
    AUTO_TARGET struct target target = {0};
    struct recording_options options;
    struct download download;
    if (target_parse(&target, parameters, &request->caller, &request->error) < 0 ||
        live_parse(&options, parameters, &request->error) < 0 ||
        download_parse(&download, request, format_by_name("pprof", NULL)) < 0)
        return -EINVAL;
    if (target.kind == TARGET_NONE)
        target.kind = TARGET_MATCHING;
    options.duration_ns = options.duration_ns ?: DEFAULT_SECONDS * NS_PER_S;
    /* A scraper asks all the time, and times out soon after the seconds that it asked for. So by default it gets
     * history's rate, which costs no extra sampling, and it never waits for debug information. */
    if (!parameter_text(parameters, "rate"))
        options.rate_hz = request->service->rate_hz;
    options.without_sources = true;
    return live_send(request, &target, &options, &download);
}
