#include "client/api.h"
#include "client/command.h"
#include "client/detail_option.h"
#include "client/query.h"
#include "client/recursion.h"
#include "client/target.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/map.h"
#include "util/timestamp.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MOST_LISTED = 5 /* of the Processes of a group */
};

static const struct option_spec options[] = {
    {"at", 0, "TIME", "from history, the last dump until then: 03:00, '10m ago', now"},
    {"group", 0, NULL, "print Processes with the same stack once, with a count"},
    {"json", 'j', NULL, "print JSON; an array unless the target is one VM"},
    {"no-fold", 0, NULL, "print every frame of a long recursion"},
    {"full-filenames", 0, NULL, "does nothing: a dump shows no files"},
    {"nonblocking", 0, NULL, "does nothing: the VM is never paused"},
    {0},
};

static void print_frames(const cJSON *list, const char *suffix, bool folds)
{
    ARRAY(const char *) frames = {0};
    const cJSON *frame;
    cJSON_ArrayForEach (frame, list)
        ARRAY_PUSH(&frames, cJSON_IsString(frame) ? frame->valuestring : "?");
    for (size_t at = 0; at < frames.count;) {
        struct repetition run = folds ? repetition_at(frames.items + at, frames.count - at) : (struct repetition){1, 1};
        for (size_t i = 0; i < run.length; i++)
            printf("    %s%s\n", frames.items[at + i], suffix);
        if (run.times > 1 && run.length == 1)
            printf("    ... the frame above, %s more times\n", count_format(run.times - 1).text);
        else if (run.times > 1)
            printf("    ... the %zu frames above, %s more times\n", run.length, count_format(run.times - 1).text);
        at += run.length * run.times;
    }
    ARRAY_FREE(&frames);
}

/* What the label of a Process with no name says after its priority. */
static const char *rest_of_label(const cJSON *process)
{
    const char *end = *json_text(process, "name") ? NULL : strchr(json_text(process, "label"), ')');
    return end ? end + 1 : "";
}

/* A dump's Processes, to which its other fields refer by index. */
typedef ARRAY(const cJSON *) process_table;

/* NULL if that is no index. */
static const cJSON *process_at(const process_table *table, const cJSON *index)
{
    bool is_index = cJSON_IsNumber(index) && index->valuedouble >= 0 && index->valuedouble < (double)table->count;
    return is_index ? table->items[(size_t)index->valuedouble] : NULL;
}

static void print_reference(const cJSON *process)
{
    if (*json_text(process, "name"))
        printf("\"%s\"", json_text(process, "name"));
    else
        fputs(json_text(process, "label"), stdout);
    printf(" (id %.0f)", json_number(process, "id"));
}

/* For a Process of which the class is known. */
static void print_wait(const process_table *table, const cJSON *process)
{
    const cJSON *wait = json_field(process, "waits_for"), *holder = process_at(table, json_field(wait, "held_by"));
    bool is_signal = strcmp(json_text(wait, "class"), "Monitor") == 0 && !json_flag(wait, "is_lock");
    printf("waits%s for a %s%s", json_flag(wait, "has_timeout") ? ", with a timeout," : "",
           is_signal ? "signal in a " : "", json_text(wait, "class"));
    if (holder) {
        fputs(" held by ", stdout);
        print_reference(holder);
    } else if (json_flag(wait, "is_lock")) {
        fputs(" whose holder is not known", stdout);
    }
    putchar('\n');
}

static void print_deadlocks(const process_table *table, const cJSON *dump)
{
    const cJSON *all_behind = json_field(dump, "behind_deadlocks"), *cycle, *index;
    const cJSON *behind = all_behind ? all_behind->child : NULL;
    cJSON_ArrayForEach (cycle, json_field(dump, "deadlocks")) {
        int members = cJSON_GetArraySize(cycle);
        printf("\nDeadlock of %d Process%s", members, members == 1 ? "" : "es");
        if (cJSON_GetArraySize(behind))
            printf(", with %s more stuck behind it", count_format(cJSON_GetArraySize(behind)).text);
        puts(":");
        cJSON_ArrayForEach (index, cycle) {
            fputs("  ", stdout);
            print_reference(process_at(table, index));
            putchar(' ');
            print_wait(table, process_at(table, index));
        }
        behind = behind ? behind->next : NULL;
    }
}

static void print_heading(const cJSON *process)
{
    /* An earlier daemon's id is the hash. */
    double hash = json_number(process, json_field(process, "hash") ? "hash" : "id");
    if (*json_text(process, "name"))
        printf("Process \"%s\"", json_text(process, "name"));
    else
        printf(hash > 0 ? "Process #%.0f" : "Process", hash);
    const char *rest = rest_of_label(process);
    printf(", priority %.0f, %s%s%s", json_number(process, "priority"), json_text(process, "state"),
           *rest == ' ' ? "," : "", rest);
}

/* Frames are indented by four spaces, and nothing else is. */
static void print_stack(const process_table *table, const cJSON *process, bool folds)
{
    if (*json_text(json_field(process, "waits_for"), "class")) {
        fputs("  ", stdout);
        print_wait(table, process);
    }
    print_frames(json_field(process, "native_frames"), "  (native)", folds);
    print_frames(json_field(process, "frames"), "", folds);
}

static void print_group(const process_table *table, const cJSON *group, const struct map *holders, bool folds)
{
    int count = cJSON_GetArraySize(group), listed = 0;
    putchar('\n');
    if (count > 1)
        printf("%s Processes with the same stack:\n", count_format(count).text);
    for (const cJSON *index = group->child; index; index = index->next) {
        if (listed >= MOST_LISTED && !map_get(holders, (uintptr_t)process_at(table, index)))
            continue;
        listed++;
        print_heading(process_at(table, index));
        printf(" (id %.0f)\n", json_number(process_at(table, index), "id"));
    }
    if (count > listed)
        printf("... and %s more\n", count_format(count - listed).text);
    print_stack(table, process_at(table, group->child), folds);
}

static void print_dump(const cJSON *dump, bool folds)
{
    const cJSON *processes = json_field(dump, "processes"), *process, *note;
    int count = cJSON_GetArraySize(processes);
    const cJSON *left_out = json_field(dump, "left_out");
    uint64_t all = count + json_count(left_out, "processes");
    bool may_be_more = json_flag(left_out, "may_be_more") || json_count(left_out, "maybe_terminated");
    printf("%s (pid %.0f) at %s%s: %d", json_text(dump, "image"), json_number(dump, "pid"),
           timestamp_format(json_ns(dump, "time")).text, json_flag(dump, "from_history") ? ", from history" : "",
           count);
    if (all > (uint64_t)count || may_be_more)
        printf(" of %s%" PRIu64, may_be_more ? "at least " : "", all);
    printf(" Process%s\n", all == 1 ? "" : "es");
    cJSON_ArrayForEach (note, json_field(dump, "notes"))
        printf("Note: %s\n", cJSON_IsString(note) ? note->valuestring : "");

    process_table table = {0};
    cJSON_ArrayForEach (process, processes)
        ARRAY_PUSH(&table, process);
    /* Other lines refer to these by id, so their stacks must show it. */
    struct map holders = {0};
    cJSON_ArrayForEach (process, processes)
        map_put(&holders, (uintptr_t)process_at(&table, json_field(json_field(process, "waits_for"), "held_by")), true);
    print_deadlocks(&table, dump);
    const cJSON *groups = json_field(dump, "groups"), *group;
    cJSON_ArrayForEach (group, groups)
        print_group(&table, group, &holders, folds);
    for (size_t i = 0; !groups && i < table.count; i++) {
        putchar('\n');
        print_heading(table.items[i]);
        putchar('\n');
        if (map_get(&holders, (uintptr_t)table.items[i]))
            printf("  holds what another waits for (id %.0f)\n", json_number(table.items[i], "id"));
        print_stack(&table, table.items[i], folds);
    }
    map_free(&holders);
    ARRAY_FREE(&table);
}

/* One VM that fails does not hide the others. Returns how many did. */
static int collect_dumps(struct connection *connection, const cJSON *vms, const struct buffer *query, cJSON *dumps)
{
    int failures = 0;
    const cJSON *vm;
    cJSON_ArrayForEach (vm, vms) {
        struct error error;
        cJSON *dump;
        AUTO_FREE char *path = xasprintf("vms/%s/dump", json_text(vm, "id"));
        int result = api_call(connection, "GET", path, query, &dump, &error);
        if (result == 0) {
            cJSON_AddItemToArray(dumps, dump);
            continue;
        }
        failures++;
        log_error("cannot dump pid %.0f: %s", json_number(vm, "pid"), error.message);
        if (result == -EINTR)
            break;
    }
    return failures;
}

/* Names the last dump of the target's VM that ended last, if history has one. */
static void point_to_history(struct connection *connection, struct buffer *query)
{
    AUTO_JSON cJSON *vms = NULL, *dump = NULL;
    AUTO_BUFFER struct buffer latest = {0};
    query_add(query, "past", "1");
    query_add(&latest, "at", "now");
    if (api_call(connection, "GET", "vms", query, &vms, NULL) < 0)
        return;
    const cJSON *last = NULL, *vm;
    cJSON_ArrayForEach (vm, vms)
        last = json_ns(vm, "ended") > json_ns(last, "ended") ? vm : last;
    AUTO_FREE char *path = xasprintf("vms/%s/dump", json_text(last, "id"));
    if (last && api_call(connection, "GET", path, &latest, &dump, NULL) == 0)
        log_info("pid %.0f has ended; 'st-spyctl dump --vm %s --at now' prints its last dump, of %s",
                 json_number(last, "pid"), json_text(last, "id"), timestamp_format(json_ns(dump, "time")).text);
}

/* Asked for one pid, the daemon says whether it is absent or is no VM. */
static int explain_absence(struct connection *connection, const struct target *target, struct buffer *query)
{
    struct error error;
    AUTO_FREE char *path = xasprintf("vms/%u", target->pid);
    if (!target->pid || api_call(connection, "GET", path, NULL, NULL, &error) == 0)
        error_set(&error, -ENOENT, "no running VM matches; 'st-spyctl list' shows them");
    int status = command_failed(&error);
    point_to_history(connection, query);
    return status;
}

static bool ran_at(const cJSON *vm, uint64_t at_ns)
{
    return json_ns(vm, "started") <= at_ns && (!json_ns(vm, "ended") || json_ns(vm, "ended") >= at_ns);
}

/* Keeps those that ran at the time. If none did, it keeps the last that ended before, or else the first. */
static void keep_vms_of_time(cJSON *vms, uint64_t at_ns)
{
    const cJSON *nearest = vms->child;
    for (const cJSON *vm = vms->child; vm && !ran_at(nearest, at_ns); vm = vm->next) {
        if (ran_at(vm, at_ns) || (json_ns(vm, "started") <= at_ns && json_ns(vm, "ended") > json_ns(nearest, "ended")))
            nearest = vm;
    }
    for (cJSON *vm = vms->child, *next; vm; vm = next) {
        next = vm->next;
        if (vm != nearest && !ran_at(vm, at_ns))
            cJSON_Delete(cJSON_DetachItemViaPointer(vms, vm));
    }
}

/* The time is read here, in the user's own zone. */
static int parse_at(const struct arguments *arguments, uint64_t *at_ns, struct buffer *dump_query, struct error *error)
{
    if (arguments_have(arguments, "subprocesses"))
        return error_set(error, -EINVAL, "--subprocesses does not apply to history; select the VMs by image or label");
    if (timestamp_parse(arguments_value(arguments, "at"), unix_ns(), at_ns, error) < 0)
        return error_set(error, -EINVAL, "--at: %s", error->message);
    AUTO_FREE char *seconds = xasprintf("%llu.%06llu", *at_ns / NS_PER_S, *at_ns % NS_PER_S / NS_PER_US);
    query_add(dump_query, "at", seconds);
    return 0;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    struct target target;
    AUTO_BUFFER struct buffer query = {0}, dump_query = {0};
    bool is_past = arguments_have(arguments, "at");
    uint64_t at_ns = 0;
    enum frame_detail details;
    if (target_parse_required(&target, arguments, &query, &error) < 0 ||
        detail_option_parse(&details, arguments, &error) < 0 ||
        (is_past && parse_at(arguments, &at_ns, &dump_query, &error) < 0))
        return command_misused(&error);
    query_add(&query, "past", is_past ? "1" : NULL);
    query_add(&dump_query, "group", arguments_have(arguments, "group") ? "1" : NULL);
    detail_add_to_query(details, &dump_query);

    AUTO_CONNECTION struct connection connection = {0};
    AUTO_JSON cJSON *vms = NULL, *dumps = cJSON_CreateArray();
    if (connection_open(&connection, arguments, is_past ? RESIDENT_DAEMON : ANY_DAEMON, &error) < 0 ||
        target_list_vms(&connection, &query, &vms, &error) < 0)
        return command_failed(&error);
    if (cJSON_GetArraySize(vms) == 0 && is_past) {
        error_set(
            &error, -ENOENT,
            "no VM in history matches; 'st-spyctl list --past' shows them, and a daemon with --no-history keeps none");
        return command_failed(&error);
    }
    if (cJSON_GetArraySize(vms) == 0)
        return explain_absence(&connection, &target, &query);
    if (is_past)
        keep_vms_of_time(vms, at_ns);

    int failures = collect_dumps(&connection, vms, &dump_query, dumps);
    bool is_one = (target.pid || target.vm_id) && !arguments_have(arguments, "subprocesses") && !vms->child->next;
    if (arguments_have(arguments, "json") && dumps->child)
        json_print(is_one ? dumps->child : dumps);
    for (const cJSON *dump = dumps->child; dump && !arguments_have(arguments, "json"); dump = dump->next) {
        print_dump(dump, !arguments_have(arguments, "no-fold"));
        if (dump->next)
            putchar('\n');
    }
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command dump_command = {
    .name = "dump",
    .summary = "Print every Smalltalk Process and any deadlock, without stopping the VM",
    .synopsis = "TARGET [OPTION]...",
    .options = {target_options, options, detail_options},
    .details = "Examples:\n"
               "  st-spyctl dump -p 4242\n"
               "  st-spyctl dump -p 4242 --group\n"
               "  st-spyctl dump -p 4242 --detail receiver,block,line\n"
               "  st-spyctl dump --image 'Shop*' --at 03:00\n"
               "  st-spyctl dump --image 'Shop*' --json\n",
    .run = run,
};
