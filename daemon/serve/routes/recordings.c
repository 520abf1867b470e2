#include "daemon/record/recordings.h"

#include "daemon/host/stated_limits.h"
#include "daemon/record/notes.h"
#include "daemon/serve/download.h"
#include "daemon/serve/json.h"
#include "daemon/serve/live.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "profile/detail.h"
#include "profile/summary.h"

#include <errno.h>

static void add_texts(cJSON *json, const char *name, char *const *texts, size_t count)
{
    if (count)
        cJSON_AddItemToObject(json, name, cJSON_CreateStringArray((const char *const *)texts, (int)count));
}

/* The parameters that chose its VMs. */
static cJSON *json_of_target(const struct target *target)
{
    cJSON *json = cJSON_CreateObject();
    if (target->kind == TARGET_PID)
        json_add_count(json, "pid", target->pid);
    else if (target->kind == TARGET_VM)
        cJSON_AddStringToObject(json, "vm", target->vm_id);
    else if (!target->images.count && !target->labels.count)
        cJSON_AddTrueToObject(json, target->kind == TARGET_LAUNCHED ? "launched" : "all");
    add_texts(json, "image", target->images.items, target->images.count);
    add_texts(json, "label", target->labels.items, target->labels.count);
    if (target->subprocesses)
        cJSON_AddTrueToObject(json, "subprocesses");
    return json;
}

static cJSON *json_of_recording(const struct request *request, struct recording *recording)
{
    struct recording_progress progress;
    recording_progress(recording, &progress);
    bool is_stopped = progress.stop_reason != NOT_STOPPED;

    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "id", recording_id(recording));
    cJSON_AddStringToObject(json, "state", is_stopped ? "stopped" : "recording");
    cJSON_AddStringToObject(json, "stop_reason", stop_reason_name(progress.stop_reason));
    cJSON_AddBoolToObject(json, "target_ended", progress.target_ended);
    cJSON_AddStringToObject(json, "mode", profile_mode_name(progress.options.mode));
    json_add_count(json, "rate", progress.options.rate_hz);
    json_add_time(json, "started", progress.started_ns);
    json_add_time(json, "stopped", is_stopped ? progress.started_ns + progress.elapsed_ns : 0);
    json_add_duration(json, "elapsed", progress.elapsed_ns);
    if (progress.options.duration_ns)
        json_add_duration(json, "seconds", progress.options.duration_ns);
    else
        cJSON_AddNullToObject(json, "seconds");
    json_add_samples(json, &progress.counts);
    json_add_count(json, "total", progress.total);
    cJSON_AddStringToObject(json, "unit", profile_unit_name(progress.options.mode));
    cJSON_AddBoolToObject(json, "every_process", progress.options.every_process);
    cJSON *by = cJSON_AddArrayToObject(json, "by");
    for (uint32_t i = 0; i < progress.options.by.count; i++)
        cJSON_AddItemToArray(by, cJSON_CreateString(group_key_name(progress.options.by.keys[i])));
    cJSON *details = cJSON_AddArrayToObject(json, "detail");
    for (enum frame_detail detail = 1; detail & DETAIL_ALL_WITH_CLASS; detail <<= 1) {
        if (progress.options.details & detail)
            cJSON_AddItemToArray(details, cJSON_CreateString(details_format(detail).text));
    }
    cJSON_AddItemToObject(json, "target", json_of_target(recording_target(recording)));
    AUTO_NOTES note_list notes = notes_of_recording(&progress, &request->caller, 0);
    live_add_notes(json, &notes);
    cJSON *vms = cJSON_AddArrayToObject(json, "vms");
    ARRAY_FOREACH (vm, &progress.vms)
        cJSON_AddItemToArray(vms, json_of_vm(vm, request->service->labels, &request->caller));
    ARRAY_FREE(&progress.vms);
    return json;
}

int route_start_recording(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    AUTO_RECORDING struct recording *recording = NULL;
    struct recording_options options;
    int result = target_require(&target, &request->parameters, &request->caller, &request->error);
    if (result == 0)
        result = live_parse(&options, &request->parameters, &request->error);
    if (result == 0)
        result =
            recordings_start(request->service->recordings, &recording, &target, &options, KEPT_BY_ID, &request->error);
    if (result < 0)
        return result;
    result = reply_json(request, 201, json_of_recording(request, recording));
    reply_header(request, "Location", "/api/v1/recordings/%s", recording_id(recording));
    return result;
}

int route_list_recordings(struct request *request)
{
    size_t count;
    AUTO_FREE struct recording **recordings = recordings_list(request->service->recordings, &request->caller, &count);
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < count; i++) {
        cJSON_AddItemToArray(array, json_of_recording(request, recordings[i]));
        recording_unref(recordings[i]);
    }
    return reply_json(request, 200, array);
}

/* Returns a reference to the recording that the path names, or NULL with `request->error` set. */
static struct recording *find_recording(struct request *request)
{
    struct recording *recording = recordings_find(request->service->recordings, request->argument, &request->caller);
    if (recording)
        recording_advance(recording);
    else
        error_set(&request->error, -ENOENT,
                  "there is no recording '%.60s'; one is discarded when nobody has asked about it for %d s (up to "
                  "%d minutes once it has stopped), and none outlives the daemon",
                  request->argument, LIMIT_ABANDONED_SECONDS, LIMIT_ABANDONED_SECONDS * STOPPED_PATIENCE_FACTOR / 60);
    return recording;
}

int route_get_recording(struct request *request)
{
    AUTO_RECORDING struct recording *recording = find_recording(request);
    return recording ? reply_json(request, 200, json_of_recording(request, recording)) : -ENOENT;
}

int route_stop_recording(struct request *request)
{
    AUTO_RECORDING struct recording *recording = find_recording(request);
    if (!recording)
        return -ENOENT;
    recording_stop(recording, STOP_REQUEST);
    return reply_json(request, 200, json_of_recording(request, recording));
}

int route_delete_recording(struct request *request)
{
    AUTO_RECORDING struct recording *recording = find_recording(request);
    if (!recording)
        return -ENOENT;
    recordings_remove(request->service->recordings, recording);
    return reply_no_content(request);
}

static int send_recording(struct request *request, const struct format *format)
{
    struct download download;
    if (download_parse(&download, request, format) < 0)
        return -EINVAL;
    AUTO_RECORDING struct recording *recording = find_recording(request);
    if (!recording)
        return -ENOENT;
    if (!recording_profile(recording))
        return error_set(&request->error, -EBUSY,
                         "the recording is still running; POST /api/v1/recordings/%s/stop first",
                         recording_id(recording));
    int result = request_begin_query(request);
    return result < 0 ? result : download_recording(&download, request, recording);
}

int route_get_recording_profile(struct request *request)
{
    return send_recording(request, NULL);
}

int route_get_recording_call_tree(struct request *request)
{
    return send_recording(request, &call_tree_format);
}
