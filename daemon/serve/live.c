#include "daemon/serve/live.h"

#include "daemon/serve/client_limits.h"
#include "util/clock.h"

#include <errno.h>

int live_check_mode(const struct parameters *parameters, struct error *error)
{
    const char *mode = parameter_text(parameters, "mode");
    if (!mode || strcmp(mode, "cpu") == 0)
        return 0;
    if (strcmp(mode, "wall") == 0 || strcmp(mode, "alloc") == 0)
        return error_set(error, -ENOTSUP, "this version of st-spy cannot record in %s mode; use cpu mode", mode);
    return error_set(error, -EINVAL, "there is no mode '%.60s'; use cpu", mode);
}

int live_parse(struct recording_options *options, const struct parameters *parameters, struct error *error)
{
    *options = (struct recording_options){.rate_hz = LIVE_DEFAULT_RATE_HZ};
    if (parameter_number(parameters, "rate", 1, ENGINE_MAX_RATE_HZ, &options->rate_hz, error) < 0 ||
        parameter_duration(parameters, "seconds", NS_PER_MS, LIMIT_RECORDING_SECONDS * NS_PER_S, &options->duration_ns,
                           error) < 0)
        return -EINVAL;
    return live_check_mode(parameters, error);
}
