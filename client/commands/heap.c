#include "client/api.h"
#include "client/command.h"
#include "client/heap_holders.h"
#include "client/heap_watch.h"
#include "client/query.h"
#include "client/table.h"
#include "client/target.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/timestamp.h"

#include <errno.h>

enum {
    DEFAULT_ROWS = 30
};

static const struct option_spec options[] = {
    {"growth", 0, "DURATION", "watch for that long, and show the classes that grew"},
    {"rows", 0, "N", "how many classes or paths to print (default: 30)"},
    {"json", 'j', NULL, "print JSON, with every class or path"},
    {0},
};

static const struct option_spec holder_options[] = {
    {"paths", 0, "CLASS", "show what holds that class's instances"},
    {"retained", 0, NULL, "write a profile of what each holder alone keeps alive; it takes the options below"},
    {0},
};

static void add_change(struct table *table, double change)
{
    table_add(table, "%s%s",
              change > 0   ? "+"
              : change < 0 ? "-"
                           : "",
              count_format(change < 0 ? -change : change).text);
}

static void print_classes(const cJSON *heap, bool is_growth, uint32_t rows)
{
    static const char *const count_titles[] = {"BYTES", "SHARE", "INSTANCES", "CLASS", NULL};
    static const char *const growth_titles[] = {
        "BYTES GAINED", "INSTANCES GAINED", "BYTES", "INSTANCES", "CLASS", NULL};
    struct table table = {.alignment = is_growth ? "rrrrl" : "rrrl"};
    for (const char *const *title = is_growth ? growth_titles : count_titles; *title; title++)
        table_add(&table, "%s", *title);
    uint64_t count = 0;
    const cJSON *class;
    cJSON_ArrayForEach (class, json_field(heap, "classes")) {
        if ((is_growth && json_number(class, "bytes_grown") <= 0) || count++ >= rows)
            continue;
        if (is_growth) {
            add_change(&table, json_number(class, "bytes_grown"));
            add_change(&table, json_number(class, "instances_grown"));
        }
        table_add(&table, "%s", count_format(json_count(class, "bytes")).text);
        if (!is_growth)
            table_add(&table, "%.1f%%", 100 * json_number(class, "bytes") / json_number(heap, "bytes"));
        table_add(&table, "%s", count_format(json_count(class, "instances")).text);
        table_add(&table, "%s", json_text(class, "name"));
    }
    table_print(&table, stdout);
    if (count > rows)
        printf("... and %s more classes; --rows or --json shows them\n", count_format(count - rows).text);
    else if (count == 0 && is_growth)
        printf("No class grew.\n");
}

static void print_heap(const cJSON *heap, bool is_growth, uint32_t rows)
{
    const cJSON *note;
    printf("%s (pid %.0f) at %s: %s objects in %s bytes\n", json_text(heap, "image"), json_number(heap, "pid"),
           timestamp_format(json_ns(heap, "time")).text, count_format(json_count(heap, "instances")).text,
           count_format(json_count(heap, "bytes")).text);
    if (is_growth)
        printf("Growth over %s, across %.0f full collection%s\n",
               duration_format(json_ns(heap, "to") - json_ns(heap, "from")).text, json_number(heap, "full_collections"),
               json_count(heap, "full_collections") == 1 ? "" : "s");
    cJSON_ArrayForEach (note, json_field(heap, "notes"))
        printf("Note: %s\n", cJSON_IsString(note) ? note->valuestring : "");
    putchar('\n');
    print_classes(heap, is_growth, rows);
}

static int find_one_vm(struct connection *connection, const struct buffer *target, char **path, struct error *error)
{
    AUTO_JSON cJSON *vms = NULL;
    int result = target_list_vms(connection, target, &vms, error);
    if (result < 0)
        return result;
    int count = cJSON_GetArraySize(vms);
    if (count == 0)
        return error_set(error, -ENOENT, "no running VM matches; 'st-spyctl list' shows them");
    if (count > 1)
        return error_set(error, -EINVAL, "%d running VMs match; 'st-spyctl list' shows them, and --pid chooses one",
                         count);
    *path = xasprintf("vms/%s/heap", json_text(vms->child, "id"));
    return 0;
}

static bool is_in(const struct option_spec *table, const struct option_spec *spec)
{
    while (table->name && table != spec)
        table++;
    return table == spec;
}

static int check_options(const struct arguments *arguments, struct error *error)
{
    bool is_retained = arguments_have(arguments, "retained");
    if (is_retained + arguments_have(arguments, "paths") + arguments_have(arguments, "growth") > 1)
        return error_set(error, -EINVAL, "give only one of --growth, --paths and --retained");
    if (!*(arguments_value(arguments, "paths") ?: "none"))
        return error_set(error, -EINVAL, "--paths needs the name of a class, such as Array");
    ARRAY_FOREACH (option, &arguments->options) {
        if (is_retained && is_in(options, option->spec))
            return error_set(error, -EINVAL,
                             "--retained writes a profile, so --%s does not apply; -f chooses the format",
                             option->spec->name);
        if (!is_retained && (is_in(export_options, option->spec) || is_in(filter_options, option->spec)))
            return error_set(error, -EINVAL, "--%s applies only to --retained", option->spec->name);
    }
    return 0;
}

static int run(const struct arguments *arguments)
{
    struct error error;
    struct target target;
    struct export export;
    uint64_t growth_ns = 0;
    uint32_t rows = DEFAULT_ROWS;
    AUTO_BUFFER struct buffer target_query = {0};
    if (target_parse_required(&target, arguments, &target_query, &error) < 0 || check_options(arguments, &error) < 0 ||
        export_parse(&export, arguments, &error) < 0 ||
        arguments_duration(arguments, "growth", &growth_ns, &error) < 0 ||
        arguments_number(arguments, "rows", &rows, &error) < 0)
        return command_misused(&error);

    AUTO_CONNECTION struct connection connection = {0};
    AUTO_FREE char *path = NULL;
    if (connection_open(&connection, arguments, ANY_DAEMON, &error) < 0 ||
        find_one_vm(&connection, &target_query, &path, &error) < 0)
        return command_failed(&error);
    connection.expects_delay = arguments_have(arguments, "retained") || arguments_have(arguments, "paths");
    if (arguments_have(arguments, "retained"))
        return heap_save_retained(&connection, path, &export, &error) < 0 ? command_failed(&error) : EXIT_SUCCESS;
    AUTO_JSON cJSON *heap = NULL;
    AUTO_BUFFER struct buffer query = {0};
    const char *class_name = arguments_value(arguments, "paths");
    query_add(&query, "paths", class_name);
    int result = growth_ns ? heap_watch_follow(&connection, path, growth_ns, &heap, &error)
                           : api_call(&connection, "GET", path, &query, &heap, &error);
    if (heap && arguments_have(arguments, "json"))
        json_print(heap);
    else if (heap && class_name)
        heap_print_paths(heap, class_name, rows);
    else if (heap)
        print_heap(heap, growth_ns > 0, rows);
    return result < 0 ? command_failed(&error) : EXIT_SUCCESS;
}

const struct command heap_command = {
    .name = "heap",
    .summary = "Count a VM's objects, find the classes that grow, and what holds them",
    .synopsis = "TARGET [OPTION]...",
    .options = {target_options, options, holder_options, export_options, filter_options},
    .first_later_table = holder_options,
    .details = "A count includes garbage that has not been collected yet; --paths and --retained leave it out.\n"
               "A watch that is cut short, by Ctrl-C or the VM's end, shows the growth up to its last count.\n\n"
               "Examples:\n"
               "  st-spyctl heap -p 4242\n"
               "  st-spyctl heap -p 4242 --growth 10m\n"
               "  st-spyctl heap -p 4242 --paths Order\n"
               "  st-spyctl heap -p 4242 --retained -o holders.svg\n",
    .writes_profile = true,
    .run = run,
};
