/* Go's route for a CPU profile, as Parca, Grafana Alloy and `go tool pprof` ask for it. */
#include "daemon/push/scraped.h"
#include "daemon/record/selection.h"
#include "daemon/serve/download.h"
#include "daemon/serve/live.h"
#include "daemon/serve/routes.h"

#include <errno.h>

enum {
    DEFAULT_SECONDS = 30, /* as in Go */
};

static void list_services(struct services *services, const struct request *request)
{
    size_t count;
    struct target all = {.kind = TARGET_MATCHING, .caller = request->caller};
    AUTO_FREE struct vm_info *vms = selection_list(&all, &request->service->source, &count);
    services_list(services, vms, count, request->service->labels);
}

static struct profile *label_as_pushed(struct recording *recording, const void *options)
{
    struct recording_progress progress;
    recording_progress(recording, &progress);
    struct profile *profile =
        scraped_profile(recording_profile(recording), progress.vms.items, progress.vms.count, options);
    ARRAY_FREE(&progress.vms);
    return profile;
}

static int parse_labels(struct download *download, struct services *left_out, struct request *request)
{
    const char *labels = parameter_text(&request->parameters, "labels") ?: "all";
    bool is_as_pushed = strcmp(labels, "push") == 0, wants_unlisted = false;
    if (!is_as_pushed && strcmp(labels, "all") != 0)
        return error_set(&request->error, -EINVAL, "labels: give all or push, not '%.60s'; label=KEY=VALUE selects VMs",
                         labels);
    if (parameter_flag(&request->parameters, "unlisted", &wants_unlisted, &request->error) < 0)
        return -EINVAL;
    if (!is_as_pushed && (wants_unlisted || download->options.by.count))
        return error_set(&request->error, -EINVAL, "'%s' needs labels=push", wants_unlisted ? "unlisted" : "by");
    if (group_keys_have(&download->options.by, GROUP_CPU))
        return error_set(&request->error, -EINVAL, "by: give any of vm, thread and process, with commas");
    if (wants_unlisted)
        list_services(left_out, request);
    download->rewrite = is_as_pushed ? label_as_pushed : NULL;
    return 0;
}

int route_get_pprof(struct request *request)
{
    const struct parameters *parameters = &request->parameters;
    AUTO_TARGET struct target target = {0};
    AUTO_SERVICES struct services left_out = {0};
    struct recording_options options;
    struct download download;
    if (target_parse(&target, parameters, &request->caller, &request->error) < 0 ||
        live_parse(&options, parameters, &request->error) < 0 ||
        download_parse(&download, request, format_by_name("pprof", NULL)) < 0 ||
        parse_labels(&download, &left_out, request) < 0)
        return -EINVAL;
    struct scraped_options scraped = {request->service->labels, request->service->host, download.options.by, &left_out};
    download.rewrite_context = &scraped;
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
