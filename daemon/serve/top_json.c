#include "daemon/serve/top_json.h"

#include "daemon/record/process_label.h"
#include "daemon/serve/json.h"
#include "daemon/serve/live.h"
#include "profile/summary.h"
#include "util/clock.h"

struct top_source {
    const struct top *top;
    const struct top_table *table;
    const struct recording_progress *progress;
    uint32_t row_limit;
    const struct caller *caller;
};

/* Rounds to four decimal places, which in seconds is one sample at the highest rate. */
static void add_ratio(cJSON *json, const char *name, double part, double whole)
{
    cJSON_AddNumberToObject(json, name, whole > 0 ? (double)(uint64_t)(part / whole * 10000 + 0.5) / 10000 : 0);
}

static const struct vm_info *vm_of(const struct recording_progress *progress, const char *id)
{
    ARRAY_FOREACH (vm, &progress->vms) {
        if (strcmp(vm->id, id) == 0)
            return vm;
    }
    return NULL;
}

static uint32_t weight_of_a_second(const struct recording_options *options)
{
    return options->mode == PROFILE_WALL ? NS_PER_S / NS_PER_US : options->rate_hz;
}

/* `state` is the one in which it spent most of the time. */
static void add_states(cJSON *json, const struct top_amounts *amounts, uint32_t second)
{
    cJSON *states = cJSON_AddObjectToObject(json, "states");
    enum cog_process_state longest = 0;
    for (enum cog_process_state state = 0; state < COG_STATE_COUNT; state++) {
        if (amounts->by_state[state])
            add_ratio(states, cog_process_state_name(state), (double)amounts->by_state[state], second);
        longest = amounts->by_state[state] > amounts->by_state[longest] ? state : longest;
    }
    cJSON_AddStringToObject(json, "state", amounts->by_state[longest] ? cog_process_state_name(longest) : "");
}

static void add_process(cJSON *json, const struct top_row *row, const struct recording_options *options)
{
    struct profile_track track = {
        .process_name = row->is_thread ? NULL : row->name, .process_id = row->process_id, .priority = row->priority};
    AUTO_FREE char *label = process_label(&track, row->origin);
    cJSON_AddStringToObject(json, "label", label);
    cJSON_AddStringToObject(json, "origin", row->origin ?: "");
    json_add_count(json, "priority", row->priority);
    json_add_count(json, "id", row->process_id);
    if (options->every_process) {
        add_states(json, &row->amounts, weight_of_a_second(options));
        json_add_count(json, "at_least", row->priority ? later_of(row->at_once, 1) : 0);
    }
}

static cJSON *json_of_row(const struct top_source *source, enum top_view view, const struct top_row *row)
{
    const struct vm_info *vm = *row->vm_id ? vm_of(source->progress, row->vm_id) : NULL;
    uint32_t second = weight_of_a_second(&source->progress->options);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "name", view == TOP_VMS && vm ? vm->image : row->name);
    if (view == TOP_METHODS)
        cJSON_AddStringToObject(json, "kind", frame_kind_name(row->kind));
    if (view == TOP_PROCESSES)
        add_process(json, row, &source->progress->options);
    if (view == TOP_PROCESSES || view == TOP_VMS) {
        cJSON_AddStringToObject(json, "vm", row->vm_id);
        json_add_count(json, "pid", vm ? caller_shown_pid(source->caller, vm) : row->pid);
        add_ratio(json, "gc", (double)row->amounts.gc, second);
    }
    if (view == TOP_VMS) {
        cJSON_AddStringToObject(json, "status", vm_status_name(vm ? vm->status : VM_SAMPLED));
        cJSON_AddStringToObject(json, "reason", vm ? vm->reason : "");
        json_add_time(json, "ended", vm ? vm->ended_ns : 0);
    }
    add_ratio(json, "own", (double)row->amounts.own, second);
    add_ratio(json, "total", (double)row->amounts.total, second);
    return json;
}

/* Frees `json`. */
static void write_element(FILE *out, size_t index, cJSON *json)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    fprintf(out, "%s%s", index ? "," : "", text);
}

/* A VM without samples is listed too: it may be idle, or its status may say why it has none. Returns how many running
 * VMs the view lacks. */
static size_t write_quiet_vms(FILE *out, const struct top_source *source, const struct top_row **rows, size_t count)
{
    size_t listed = count, running = 0;
    ARRAY_FOREACH (vm, &source->progress->vms) {
        size_t at = 0;
        while (at < count && strcmp(rows[at]->vm_id, vm->id) != 0)
            at++;
        running += at == count && !vm->ended_ns;
        if (at < count || vm->ended_ns || listed >= source->row_limit)
            continue;
        struct top_row row = {.name = ""};
        memcpy(row.vm_id, vm->id, sizeof row.vm_id);
        write_element(out, listed++, json_of_row(source, TOP_VMS, &row));
    }
    return running - (listed - count);
}

static const char *const view_names[TOP_VIEW_COUNT] = {"methods", "classes", "processes", "vms"};

/* Returns how many rows it left out. */
static size_t write_view(FILE *out, const struct top_source *source, enum top_view view)
{
    size_t count;
    AUTO_FREE const struct top_row **rows = top_table_rows(source->table, view, source->row_limit, &count);
    fprintf(out, ",\"%s\":[", view_names[view]);
    for (size_t i = 0; i < count; i++)
        write_element(out, i, json_of_row(source, view, rows[i]));
    size_t left_out = top_table_row_count(source->table, view) - count;
    if (view == TOP_VMS)
        left_out = later_of(left_out, write_quiet_vms(out, source, rows, count));
    fputc(']', out);
    return left_out;
}

static cJSON *json_of_counters(const struct top_counters *counters)
{
    struct counter_figures sum = top_counters_sum(counters);
    cJSON *json = cJSON_CreateObject();
    for (int i = 0; i < COUNTER_COUNT; i++) {
        if (sum.known >> i & 1)
            cJSON_AddNumberToObject(json, counter_name(i), counter_in_unit(i, sum.values[i]));
    }
    return json;
}

static cJSON *json_of_totals(const struct top_source *source)
{
    const struct recording_progress *progress = source->progress;
    struct top_totals totals = top_table_totals(source->table);
    double weight = (double)totals.weight;
    cJSON *json = cJSON_CreateObject();
    json_add_time(json, "time", progress->started_ns + progress->elapsed_ns);
    json_add_duration(json, "seconds", totals.covered_ns);
    cJSON_AddStringToObject(json, "mode", profile_mode_name(progress->options.mode));
    json_add_count(json, "rate", progress->options.rate_hz);
    cJSON_AddBoolToObject(json, "every_process", progress->options.every_process);
    cJSON_AddBoolToObject(json, "target_ended", progress->target_ended);
    cJSON_AddStringToObject(json, "stop_reason", stop_reason_name(progress->stop_reason));
    json_add_samples(json, &totals.counts);
    add_ratio(json, "cpu", weight / weight_of_a_second(&progress->options), (double)totals.covered_ns / NS_PER_S);
    add_ratio(json, "gc_share", (double)totals.gc, weight);
    cJSON_AddItemToObject(json, "counters", json_of_counters(&source->top->counters));
    AUTO_NOTES note_list notes = top_notes(source->top, source->caller);
    live_add_notes(json, &notes);
    return json;
}

void top_json_write(FILE *out, const struct top *top, uint32_t row_limit, const struct caller *caller)
{
    const struct top_source *source = &(struct top_source){top, top->table, &top->progress, row_limit, caller};
    cJSON *json = json_of_totals(source);
    AUTO_FREE char *totals = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    /* The views go before its closing brace. */
    fwrite(totals, 1, strlen(totals) - 1, out);
    size_t left_out[TOP_VIEW_COUNT];
    for (int view = 0; view < TOP_VIEW_COUNT; view++)
        left_out[view] = write_view(out, source, view);
    for (int view = 0; view < TOP_VIEW_COUNT; view++)
        fprintf(out, "%s\"%s\":%zu", view ? "," : ",\"rows_left_out\":{", view_names[view], left_out[view]);
    fputs("}}", out);
}
