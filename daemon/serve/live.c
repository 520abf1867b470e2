#include "daemon/serve/live.h"

#include "daemon/host/stated_limits.h"
#include "daemon/record/recordings.h"
#include "profile/detail.h"
#include "profile/summary.h"
#include "util/clock.h"

#include <errno.h>

int live_parse_mode(enum profile_mode *mode, const struct parameters *parameters, struct error *error)
{
    const char *name = parameter_text(parameters, "mode");
    *mode = name ? profile_mode_named(name) : PROFILE_CPU;
    if (*mode < PROFILE_MODE_COUNT)
        return 0;
    return error_set(error, -EINVAL, "there is no mode '%.60s'; use cpu, wall, alloc or retained", name);
}

int live_parse(struct recording_options *options, const struct parameters *parameters, struct error *error)
{
    *options = (struct recording_options){.rate_hz = LIVE_DEFAULT_RATE_HZ};
    if (parameter_number(parameters, "rate", 1, PROFILE_MAX_RATE_HZ, &options->rate_hz, error) < 0 ||
        parameter_duration(parameters, "seconds", NS_PER_MS, LIMIT_RECORDING_SECONDS * NS_PER_S, &options->duration_ns,
                           error) < 0)
        return -EINVAL;
    const char *by = parameter_text(parameters, "by");
    if (live_parse_mode(&options->mode, parameters, error) < 0 || (by && group_keys_parse(&options->by, by, error) < 0))
        return -EINVAL;
    typeof(details_parse) *parse = profile_mode_counts_bytes(options->mode) ? details_parse_with_class : details_parse;
    if (parse(&options->details, parameter_text(parameters, "detail"), error) < 0)
        return -EINVAL;
    options->every_process = options->mode == PROFILE_WALL && group_keys_have(&options->by, GROUP_PROCESS);
    return 0;
}

void live_add_notes(cJSON *object, const note_list *notes)
{
    cJSON *array = cJSON_AddArrayToObject(object, "notes");
    ARRAY_FOREACH (note, notes)
        cJSON_AddItemToArray(array, cJSON_CreateString(*note));
}

enum {
    /* How often to check whether the target has ended. */
    POLL_MS = 100,
};

static int wait_until_stopped(struct request *request, uint64_t duration_ns)
{
    struct hangup hangup = request_hangup(request);
    uint64_t end_ns = monotonic_ns() + duration_ns;
    int result = 0;
    while (result == 0 && recording_advance(request->recording)) {
        uint64_t now = monotonic_ns(), left_ns = end_ns > now ? end_ns - now : 0;
        result = hangup_wait(&hangup, left_ns < POLL_MS * NS_PER_MS ? left_ns : POLL_MS * NS_PER_MS, &request->error);
    }
    return result;
}

int live_send(struct request *request, struct target *target, const struct recording_options *options,
              const struct download *download)
{
    int result = recordings_start(request->service->recordings, &request->recording, target, options, KEPT_BY_REQUEST,
                                  &request->error);
    if (result == 0)
        result = wait_until_stopped(request, options->duration_ns);
    return result < 0 ? result : download_recording(download, request, request->recording);
}
