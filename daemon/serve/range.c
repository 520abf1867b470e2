#include "daemon/serve/range.h"

#include "daemon/host/account.h"
#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "daemon/model/labels.h"
#include "daemon/record/selection.h"
#include "util/clock.h"
#include "util/timestamp.h"

#include <errno.h>
#include <malloc.h>

bool range_is_given(const struct parameters *parameters)
{
    return parameter_text(parameters, "last") || parameter_text(parameters, "from") || parameter_text(parameters, "to");
}

static bool accepts(const struct history_vm *vm, void *target)
{
    return target_names(target, &vm->info, vm->daemon_labels);
}

static int parse_times(struct time_range *range, const char *from, const char *to, uint64_t now_ns, struct error *error)
{
    if (timestamp_parse_range(from, to, now_ns, range, error) == 0)
        return 0;
    bool lost_plus = (strchr(from, 'T') && strchr(from, ' ')) || (to && strchr(to, 'T') && strchr(to, ' '));
    return error_set(error, -EINVAL, "%s%s", error->message, lost_plus ? " (in a URL, write + as %2B)" : "");
}

/* Gives the range in both times, since neither can always be told from the other. */
static int parse_range(struct time_range *steady, struct time_range *wall, const struct parameters *parameters,
                       uint64_t now_ns, struct error *error)
{
    const char *from = parameter_text(parameters, "from"), *to = parameter_text(parameters, "to");
    uint64_t last_ns = 0;
    if (parameter_duration(parameters, "last", NS_PER_MS, DURATION_MAX_NS, &last_ns, error) < 0)
        return -EINVAL;
    if (last_ns && (from || to))
        return error_set(error, -EINVAL, "give either 'last', or 'from' and 'to'");
    if (to && !from)
        return error_set(error, -EINVAL, "'to' needs a 'from'");
    *steady = (struct time_range){.to_ns = steady_ns()};
    steady->from_ns = last_ns ? clock_before(steady->to_ns, last_ns) : 0;
    *wall = (struct time_range){clock_to_unix(steady->from_ns), now_ns};
    if (from && parse_times(wall, from, to, now_ns, error) < 0)
        return -EINVAL;
    if (from)
        steady->from_ns = clock_from_unix(wall->from_ns);
    if (to)
        steady->to_ns = clock_from_unix(wall->to_ns);
    return 0;
}

static struct history_query query_of(const struct time_range *range, const struct target *target)
{
    return (struct history_query){.from_ns = range->from_ns,
                                  .to_ns = range->to_ns,
                                  .uid = caller_scope(&target->caller),
                                  .accepts = accepts,
                                  .context = (void *)target};
}

int range_parse(struct history_query *query, const struct parameters *parameters, const struct target *target,
                uint64_t now_ns, struct error *error)
{
    struct time_range steady = {0}, wall;
    int result = parse_range(&steady, &wall, parameters, now_ns, error);
    *query = query_of(&steady, target);
    return result;
}

int range_parse_in_unix_time(struct history_query *query, const struct parameters *parameters,
                             const struct target *target, uint64_t now_ns, struct error *error)
{
    struct time_range steady, wall = {0};
    int result = parse_range(&steady, &wall, parameters, now_ns, error);
    *query = query_of(&wall, target);
    return result;
}

int range_begin_reading(struct request *request)
{
    if (!request->service->history)
        return error_set(&request->error, -EBUSY,
                         "this daemon keeps no history; record from now on, or run st-spyd as a service, without "
                         "--no-history");
    int result = request_begin_query(request);
    if (result == 0)
        engine_sync(request->service->engine, request->caller.uid);
    return result;
}

static int describe_profile(const struct service *service, const struct history_query *query, struct profile *profile,
                            struct error *error)
{
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    int result = history_vms(service->history, query, &vms, &count, error);
    for (size_t i = 0; result == 0 && i < count; i++)
        labels_add_to_profile(vms[i].daemon_labels, vms[i].info.labels, profile);
    profile->host = profile_text(profile, service->host);
    return result;
}

int range_read_profile(struct request *request, const struct history_query *query, enum history_detail detail,
                       struct profile **profile)
{
    const struct service *service = request->service;
    if (!account_take(request->account, RESOURCE_DECODERS, LIMIT_DECODER_WAIT_SECONDS * NS_PER_S))
        return error_set(&request->error, -EDQUOT, "history is busy with other queries; try again shortly");
    int result = history_profile(service->history, query, detail, profile, &request->error);
    malloc_trim(0);
    account_give_back(request->account, RESOURCE_DECODERS);

    if (result == -ENOENT && selection_check_examined(query->context, service->engine, &request->error) < 0)
        return -EAGAIN;
    if (result == -ENOENT) {
        AUTO_FREE char *what = target_describe(query->context);
        return error_set(&request->error, -ENOENT,
                         "history has no %s in that time; 'st-spyctl list --past' shows when each VM ran, and "
                         "'st-spyctl status' how far back history reaches",
                         what);
    }
    if (result < 0)
        return result == -E2BIG ? result : -EIO;
    AUTO_FREE struct clock_state *clock = clock_copy();
    clock_map_date_profile(&clock->map, *profile);
    if (describe_profile(service, query, *profile, &request->error) == 0)
        return 0;
    profile_free(*profile);
    return -EIO;
}
