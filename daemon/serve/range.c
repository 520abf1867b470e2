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

/* A time that the daemon did not see is an answer, even though history has no VM in it. */
static bool may_hide_a_run(const struct gaps *gaps)
{
    ARRAY_FOREACH (gap, &gaps->all) {
        if (gap->reason != GAP_BEFORE && gap->reason != GAP_EXPIRED)
            return true;
    }
    return false;
}

static bool has_ever_run(const struct service *service, const struct history_query *query)
{
    struct history_query ever = *query;
    ever.from_ns = ever.to_ns = 0;
    AUTO_FREE struct history_vm *vms = NULL;
    size_t count;
    return history_vms(service->history, &ever, &vms, &count, NULL) == 0 && count > 0;
}

/* For a range in which history has none of the VMs. */
static int read_absence(struct request *request, const struct history_query *query, const struct gaps *gaps,
                        struct profile **profile)
{
    const struct service *service = request->service;
    if (selection_check_examined(query->context, service->engine, &request->error) < 0)
        return -EAGAIN;
    if (may_hide_a_run(gaps) && has_ever_run(service, query)) {
        *profile = profile_new(PROFILE_CPU, service->rate_hz);
        (*profile)->details = query->details;
        (*profile)->has_only_innermost_lines = query->details & DETAIL_LINE;
        (*profile)->end_ns = query->to_ns < steady_ns() ? query->to_ns : steady_ns();
        (*profile)->start_ns = query->from_ns ?: 1;
        return 0;
    }
    AUTO_FREE char *what = target_describe(query->context);
    AUTO_FREE char *note = NULL;
    bool ends_in_gap =
        gaps->all.count && gaps->all.items[gaps->all.count - 1].span.end_ns + NS_PER_MS > clock_to_unix(query->to_ns);
    for (enum gap_reason reason = 0; (ends_in_gap || may_hide_a_run(gaps)) && !note && reason < GAP_REASON_COUNT;
         reason++)
        note = gaps_describe(gaps, reason);
    return error_set(&request->error, -ENOENT,
                     "history has no %s in that time; 'st-spyctl list --past' shows when each VM ran, and "
                     "'st-spyctl status' how far back history reaches%s%s",
                     what, note ? ". " : "", note ?: "");
}

static int read_samples(struct request *request, const struct history_query *query, enum history_detail detail,
                        const struct gaps *gaps, struct profile **profile)
{
    if (!account_take(request->account, RESOURCE_DECODERS, LIMIT_DECODER_WAIT_SECONDS * NS_PER_S))
        return error_set(&request->error, -EDQUOT, "history is busy with other queries; try again shortly");
    int result = history_profile(request->service->history, query, detail, profile, &request->error);
    malloc_trim(0);
    account_give_back(request->account, RESOURCE_DECODERS);
    if (result == -ENOENT)
        return read_absence(request, query, gaps, profile);
    return result >= 0 || result == -E2BIG ? result : -EIO;
}

static void note_gaps(struct profile *profile, const struct gaps *gaps)
{
    profile->unobserved_ns = gaps_unobserved_ns(gaps, (struct span){profile->start_ns, profile->end_ns});
    for (enum gap_reason reason = 0; reason < GAP_REASON_COUNT; reason++) {
        /* Where the retention has cut the profile, it has a note of its own. */
        bool is_told = reason == GAP_EXPIRED && gaps_last_end_ns(gaps, reason) <= profile->start_ns;
        AUTO_FREE char *note = is_told ? NULL : gaps_describe(gaps, reason);
        if (note)
            profile_add_label(profile, PROFILE_NOTE_KEY, note);
    }
}

int range_read_profile(struct request *request, const struct target *target, enum history_detail detail,
                       enum frame_detail details, struct profile **profile)
{
    struct time_range steady, wall;
    int result = parse_range(&steady, &wall, &request->parameters, unix_ns(), &request->error);
    if (result < 0 || (result = range_begin_reading(request)) < 0)
        return result;
    struct history_query query = query_of(&steady, target), asked = query_of(&wall, target);
    query.details = details;
    AUTO_GAPS struct gaps gaps = {0};
    if (history_gaps(request->service->history, &asked, &gaps, &request->error) < 0)
        return -EIO;
    if ((result = read_samples(request, &query, detail, &gaps, profile)) < 0)
        return result;

    AUTO_FREE struct clock_state *clock = clock_copy();
    clock_map_date_profile(&clock->map, *profile);
    note_gaps(*profile, &gaps);
    if (describe_profile(request->service, &query, *profile, &request->error) == 0)
        return 0;
    profile_free(*profile);
    return -EIO;
}
