#include "daemon/serve/download.h"
#include "daemon/serve/live.h"
#include "daemon/serve/range.h"
#include "daemon/serve/routes.h"

#include <errno.h>

static int send_live(struct request *request, struct target *target, const struct download *download)
{
    struct recording_options options;
    int result = live_parse(&options, &request->parameters, &request->error);
    if (result < 0)
        return result;
    if (!options.duration_ns)
        return error_set(&request->error, -EINVAL,
                         "say when: seconds=DURATION from now on, or from history last=DURATION or from=TIME&to=TIME");
    return live_send(request, target, &options, download);
}

static int check_history_parameters(struct request *request, const struct target *target)
{
    if (parameter_text(&request->parameters, "seconds"))
        return error_set(&request->error, -EINVAL, "'seconds' records from now on; leave it out to read history");
    if (parameter_text(&request->parameters, "rate"))
        return error_set(&request->error, -EINVAL, "history was sampled at the daemon's rate; leave 'rate' out");
    if (target->subprocesses)
        return error_set(&request->error, -EINVAL,
                         "'subprocesses' does not apply to history; select the VMs by image or label");
    enum profile_mode mode;
    if (live_parse_mode(&mode, &request->parameters, &request->error) < 0)
        return -EINVAL;
    if (mode != PROFILE_CPU)
        return error_set(&request->error, -ENOTSUP, "history holds only CPU time; record this mode from now on");
    return 0;
}

/* Lanes are merged to see the numbers of the whole range, so those matter more than the order of the samples. */
static enum history_detail detail_for(const struct download *download)
{
    if (!download->format->needs_sample_times)
        return HISTORY_TOTALS;
    return download->options.merge_lanes ? HISTORY_TIMED_OR_TOTALS : HISTORY_TIMED;
}

static int send_past(struct request *request, const struct target *target, const struct download *download)
{
    int result = check_history_parameters(request, target);
    if (result < 0)
        return result;
    struct profile *profile;
    result =
        range_read_profile(request, target, detail_for(download), download->options.details & DETAIL_ALL, &profile);
    return result < 0 ? result : download_profile(download, request, profile);
}

static int send_profile(struct request *request, const struct format *format)
{
    AUTO_TARGET struct target target = {0};
    struct download download;
    if (target_require(&target, &request->parameters, &request->caller, &request->error) < 0 ||
        download_parse(&download, request, format) < 0)
        return -EINVAL;
    return range_is_given(&request->parameters) ? send_past(request, &target, &download)
                                                : send_live(request, &target, &download);
}

int route_get_profile(struct request *request)
{
    return send_profile(request, NULL);
}

int route_get_call_tree(struct request *request)
{
    return send_profile(request, &call_tree_format);
}
