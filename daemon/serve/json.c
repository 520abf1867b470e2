#include "daemon/serve/json.h"

#include "daemon/host/clock.h"
#include "daemon/model/labels.h"
#include "util/clock.h"

static void add_unix_time(cJSON *object, const char *name, uint64_t ns)
{
    if (ns)
        json_add_duration(object, name, ns);
    else
        cJSON_AddNullToObject(object, name);
}

void json_add_time(cJSON *object, const char *name, uint64_t ns)
{
    add_unix_time(object, name, clock_to_unix(ns));
}

void json_add_duration(cJSON *object, const char *name, uint64_t ns)
{
    uint64_t ms = (ns + NS_PER_MS / 2) / NS_PER_MS;
    cJSON_AddNumberToObject(object, name, (double)ms / 1000);
}

void json_add_start(cJSON *object, const char *name, uint64_t ns)
{
    add_unix_time(object, name, clock_to_unix(ns) / NS_PER_MS * NS_PER_MS);
}

void json_add_end(cJSON *object, const char *name, uint64_t ns)
{
    add_unix_time(object, name, (clock_to_unix(ns) + NS_PER_MS - 1) / NS_PER_MS * NS_PER_MS);
}

void json_add_count(cJSON *object, const char *name, uint64_t count)
{
    cJSON_AddNumberToObject(object, name, (double)count);
}

void json_add_samples(cJSON *object, const struct sample_counts *counts)
{
    cJSON *samples = cJSON_AddObjectToObject(object, "samples");
    json_add_count(samples, "taken", counts->taken);
    json_add_count(samples, "lost", counts->lost);
    json_add_count(samples, "incomplete", counts->incomplete);
    json_add_count(samples, "truncated", counts->truncated);
}

static void add_label(const char *key, const char *value, void *labels)
{
    cJSON_AddStringToObject(labels, key, value);
}

void json_add_labels(cJSON *object, const char *daemon_labels, const char *vm_labels)
{
    labels_visit(daemon_labels, vm_labels, add_label, cJSON_AddObjectToObject(object, "labels"));
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

cJSON *json_of_vm(const struct vm_info *vm, const char *daemon_labels, const struct caller *caller)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "id", vm->id);
    json_add_count(json, "pid", caller_shown_pid(caller, vm));
    json_add_count(json, "uid", vm->uid);
    cJSON_AddStringToObject(json, "user", vm->user);
    cJSON_AddStringToObject(json, "image", vm->image);
    cJSON_AddStringToObject(json, "vm_version", vm->vm_version);
    cJSON_AddStringToObject(json, "vm_family", vm->vm_family);
    cJSON_AddStringToObject(json, "dialect", vm->dialect);
    cJSON_AddStringToObject(json, "status", vm_status_name(vm->status));
    cJSON_AddStringToObject(json, "reason", vm->reason);
    cJSON_AddBoolToObject(json, "stand_in", vm->is_stand_in);
    cJSON_AddStringToObject(json, "executable", vm->executable);
    cJSON_AddStringToObject(json, "command_line", vm->command_line);
    cJSON_AddStringToObject(json, "container", vm->container);
    json_add_labels(json, daemon_labels, vm->labels);
    json_add_start(json, "started", vm->started_ns);
    json_add_end(json, "ended", vm->ended_ns);
    if (vm->is_end_unknown)
        cJSON_AddTrueToObject(json, "is_end_unknown");
    json_add_samples(json, &vm->counts);
    return json;
}
