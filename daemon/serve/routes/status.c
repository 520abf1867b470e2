#include "daemon/host/stated_limits.h"

#include "daemon/host/clock.h"
#include "daemon/push/push.h"
#include "daemon/record/recordings.h"
#include "daemon/record/selection.h"
#include "daemon/serve/health.h"
#include "daemon/serve/json.h"
#include "daemon/serve/openapi_text.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "daemon/store/history.h"
#include "profile/format.h"
#include "util/clock.h"

static void add_engine(cJSON *json, const struct request *request)
{
    struct engine_status status;
    engine_sync(request->service->engine, request->caller.uid);
    engine_status(request->service->engine, request->caller.uid, &status);
    cJSON_AddBoolToObject(json, "uprobes", status.uses_uprobes);
    json_add_count(json, "vms", status.vm_count);
    json_add_samples(json, &status.counts);
    cJSON *incomplete = cJSON_AddObjectToObject(json, "incomplete_reasons");
    for (size_t i = 0; i < ENGINE_MAX_REASONS && status.incomplete_reasons[i].name; i++)
        json_add_count(incomplete, status.incomplete_reasons[i].name, status.incomplete_reasons[i].count);
    cJSON *lost = cJSON_AddObjectToObject(json, "lost_reasons");
    for (size_t i = 0; i < ENGINE_MAX_REASONS && status.lost_reasons[i].name; i++)
        json_add_count(lost, status.lost_reasons[i].name, status.lost_reasons[i].count);

    /* These figures cover every user's samples, so only root sees them. */
    if (request->caller.uid == 0) {
        cJSON *bpf = cJSON_AddObjectToObject(json, "bpf");
        json_add_count(bpf, "runs", status.bpf_runs);
        json_add_count(bpf, "run_time_ns", status.bpf_run_time_ns);
    }
}

static void add_history(cJSON *json, const struct request *request)
{
    struct history *history = request->service->history;
    struct history_status status = {0};
    if (history)
        history_status(history, caller_scope(&request->caller), &status);
    json = cJSON_AddObjectToObject(json, "history");
    cJSON_AddStringToObject(json, "state", history ? history_state_name(status.state) : "off");
    cJSON_AddStringToObject(json, "message", status.error.message);
    json_add_start(json, "oldest", status.oldest_ns);
    json_add_start(json, "oldest_exact", status.oldest_exact_ns);
    json_add_duration(json, "retention", status.retention_ns);
    json_add_count(json, "bytes", request->caller.uid == 0 ? status.file_bytes : status.used_bytes);
    json_add_count(json, "max_bytes", status.max_bytes);
    json_add_count(json, "samples", status.samples);
    json_add_count(json, "dropped_samples", status.dropped_samples);
}

/* Every user may know that their profiles leave the host. Only root sees the server's message, which may quote another
 * user's labels. */
static void add_push(cJSON *json, const struct request *request)
{
    struct push *push = request->service->push;
    struct push_status status = {0};
    if (push)
        push_status(push, &status);
    json = cJSON_AddObjectToObject(json, "push");
    cJSON_AddStringToObject(json, "state", !push ? "off" : status.is_failing ? "failing" : "ok");
    cJSON_AddStringToObject(json, "message", status.is_failing && request->caller.uid == 0 ? status.error.message : "");
    json_add_time(json, "sent_until", status.sent_until_ns);
}

/* The messages name paths and pids, so /healthz, which needs no token, leaves them out. */
static cJSON *json_of_health(const struct health *health, bool with_messages)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "status", health->is_failing ? "failing" : "ok");
    cJSON *problems = health->is_failing || with_messages ? cJSON_AddArrayToObject(json, "problems") : NULL;
    for (enum health_part part = 0; part < HEALTH_PART_COUNT; part++) {
        if (!health->problems[part].message[0])
            continue;
        cJSON *problem = cJSON_CreateObject();
        cJSON_AddStringToObject(problem, "part", health_part_name(part));
        if (with_messages)
            cJSON_AddStringToObject(problem, "message", health->problems[part].message);
        cJSON_AddItemToArray(problems, problem);
    }
    return json;
}

static void add_unexamined(cJSON *json, const struct request *request)
{
    size_t count;
    AUTO_FREE struct unexamined *first = selection_unexamined(request->service->engine, &request->caller, &count);
    json = cJSON_AddObjectToObject(json, "unexamined");
    json_add_count(json, "count", count);
    cJSON *processes = cJSON_AddArrayToObject(json, "processes");
    for (size_t i = 0; i < count && i < ENGINE_MAX_UNEXAMINED; i++) {
        cJSON *process = cJSON_CreateObject();
        json_add_count(process, "pid", first[i].pid);
        cJSON_AddStringToObject(process, "reason", first[i].reason.message);
        cJSON_AddItemToArray(processes, process);
    }
}

static void add_limits(cJSON *json)
{
    json = cJSON_AddObjectToObject(json, "limits");
    json_add_count(json, "rate", PROFILE_MAX_RATE_HZ);
    json_add_count(json, "seconds", LIMIT_RECORDING_SECONDS);
    json_add_count(json, "recordings", LIMIT_RECORDINGS);
    json_add_count(json, "recordings_per_user", LIMIT_RECORDINGS_PER_USER);
    json_add_count(json, "recorded_bytes", (uint64_t)LIMIT_RECORDED_MIB << 20);
    json_add_count(json, "recorded_bytes_per_user", (uint64_t)LIMIT_RECORDED_MIB_PER_USER << 20);
    json_add_count(json, "queries", LIMIT_QUERIES);
    json_add_count(json, "queries_per_user", LIMIT_QUERIES_PER_USER);
    json_add_count(json, "connections", LIMIT_CONNECTIONS);
    json_add_count(json, "connections_per_user", LIMIT_CONNECTIONS_PER_USER);
}

static void add_account(cJSON *json, const struct account *account)
{
    json = cJSON_AddObjectToObject(json, "account");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (account_limit(account, resource)->name)
            json_add_count(json, account_limit(account, resource)->name, account_used(account, resource));
    }
}

int route_get_status(struct request *request)
{
    const struct service *service = request->service;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "version", ST_SPY_VERSION);
    cJSON_AddStringToObject(json, "host", service->host);
    json_add_time(json, "started", service->started_ns);
    json_add_time(json, "time", steady_ns());
    json_add_count(json, "uid", request->caller.uid);
    json_add_labels(json, service->labels, "");
    cJSON_AddStringToObject(json, "url", service->url);
    json_add_count(json, "rate", service->rate_hz);
    json_add_count(json, "recordings", recordings_count(service->recordings, &request->caller));
    cJSON *names = cJSON_AddArrayToObject(json, "formats");
    for (size_t i = 0; i < format_count; i++)
        cJSON_AddItemToArray(names, cJSON_CreateString(formats[i].name));
    add_engine(json, request);
    struct health health;
    health_check(service, &health);
    cJSON_AddItemToObject(json, "health", json_of_health(&health, true));
    add_unexamined(json, request);
    add_history(json, request);
    add_push(json, request);
    add_limits(json);
    add_account(json, request->account);
    return reply_json(request, 200, json);
}

int route_get_health(struct request *request)
{
    struct health health;
    health_check(request->service, &health);
    return reply_json(request, health.is_failing ? 503 : 200, json_of_health(&health, false));
}

int route_get_openapi(struct request *request)
{
    return reply_text(request, 200, "application/json", xstrdup(OPENAPI_TEXT));
}
