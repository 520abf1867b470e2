#include "client/api.h"
#include "client/command.h"
#include "client/query.h"
#include "client/recording.h"
#include "client/table.h"
#include "client/target.h"
#include "util/timestamp.h"

static const struct option_spec options[] = {
    {"past", 0, NULL, "add the VMs that have ended and are still in history"},
    {"json", 'j', NULL, "print JSON, with every field"},
    {0},
};

static void add_row(struct table *table, const cJSON *vm, bool with_past)
{
    AUTO_BUFFER struct buffer labels = {0};
    const cJSON *label;
    cJSON_ArrayForEach (label, json_field(vm, "labels")) {
        if (label->string && cJSON_IsString(label))
            buffer_printf(&labels, "%s%s=%s", labels.size ? "," : "", label->string, label->valuestring);
    }
    table_add(table, "%.0f", json_number(vm, "pid"));
    table_add(table, "%s", json_text(vm, "id"));
    table_add(table, "%s", json_text(vm, "user"));
    table_add(table, "%s", json_text(vm, "status"));
    table_add(table, "%s", timestamp_format(json_ns(vm, "started")).text);
    if (with_past)
        table_add(table, "%s%s", json_flag(vm, "is_end_unknown") ? "after " : "",
                  json_ns(vm, "ended") ? timestamp_format(json_ns(vm, "ended")).text : "running");
    table_add(table, "%s%s%s", json_text(vm, "image"), labels.size ? "  " : "", labels.size ? labels.data : "");
    table_add(table, "%s", json_text(vm, "vm_version"));
    table_add(table, "%s", json_text(vm, "vm_family"));
    table_add(table, "%s", json_text(vm, "dialect"));
}

static void print_vms(const cJSON *vms, bool with_past)
{
    static const char *const titles[] = {"PID",   "ID",    "USER",    "STATUS", "STARTED",
                                         "ENDED", "IMAGE", "VERSION", "FAMILY", "DIALECT"};
    struct table table = {.alignment = with_past ? "rlllllllll" : "rllllllll"};
    for (size_t i = 0; i < COUNT_OF(titles); i++) {
        if (with_past || strcmp(titles[i], "ENDED") != 0)
            table_add(&table, "%s", titles[i]);
    }
    const cJSON *vm;
    cJSON_ArrayForEach (vm, vms)
        add_row(&table, vm, with_past);
    table_print(&table, stdout);
    fflush(stdout);
    cJSON_ArrayForEach (vm, vms) {
        if (!json_ns(vm, "ended"))
            warn_if_not_sampled(vm);
    }
}

static int run(const struct arguments *arguments)
{
    struct error error;
    struct target target;
    AUTO_BUFFER struct buffer query = {0};
    if (target_parse(&target, arguments, &query, &error) < 0 || range_parse(arguments, &query, &error) < 0)
        return command_misused(&error);
    bool with_past = arguments_have(arguments, "past") || range_is_given(arguments);
    query_add(&query, "past", with_past ? "1" : NULL);

    AUTO_CONNECTION struct connection connection = {0};
    AUTO_JSON cJSON *vms = NULL;
    if (connection_open(&connection, arguments, with_past ? RESIDENT_DAEMON : ANY_DAEMON, &error) < 0 ||
        target_list_vms(&connection, &query, &vms, &error) < 0)
        return command_failed(&error);

    if (arguments_have(arguments, "json"))
        json_print(vms);
    else if (cJSON_GetArraySize(vms) > 0)
        print_vms(vms, with_past);
    else
        log_info("no VM found%s",
                 geteuid() != 0 && connection.socket_path ? "; only root sees those of other users" : "");
    return EXIT_SUCCESS;
}

const struct command list_command = {
    .name = "list",
    .summary = "List the VMs on the host",
    .synopsis = "[TARGET] [OPTION]...",
    .options = {options, target_options, range_options},
    .details = "Examples:\n"
               "  st-spyctl list --past --image 'Shop*'\n"
               "  st-spyctl list --from 03:00 --to 03:15 --json\n",
    .run = run,
};
