#include "client/heap_holders.h"

#include "client/output.h"
#include "client/query.h"
#include "client/table.h"
#include "profile/summary.h"
#include "util/timestamp.h"

#include <errno.h>

void heap_print_paths(const cJSON *reply, const char *class_name, uint32_t rows)
{
    printf("%s (pid %.0f) at %s: %s live instance%s of %s in %s bytes\n", json_text(reply, "image"),
           json_number(reply, "pid"), timestamp_format(json_ns(reply, "time")).text,
           count_format(json_count(reply, "instances")).text, json_count(reply, "instances") == 1 ? "" : "s",
           class_name, count_format(json_count(reply, "bytes")).text);
    printf("Unreachable, or held only weakly: %s more in %s bytes\n",
           count_format(json_count(reply, "unreachable_instances")).text,
           count_format(json_count(reply, "unreachable_bytes")).text);
    const cJSON *item, *step;
    cJSON_ArrayForEach (item, json_field(reply, "notes"))
        printf("Note: %s\n", cJSON_IsString(item) ? item->valuestring : "");
    uint64_t count = 0;
    struct table table = {.alignment = "rrrl"};
    for (const char *const *title = (const char *const[]){"BYTES", "SHARE", "INSTANCES", "PATH", NULL}; *title; title++)
        table_add(&table, "%s", *title);
    cJSON_ArrayForEach (item, json_field(reply, "paths")) {
        if (count++ >= rows)
            continue;
        AUTO_BUFFER struct buffer path = {0};
        cJSON_ArrayForEach (step, json_field(item, "steps"))
            buffer_printf(&path, "%s%s", path.size ? " > " : "", cJSON_IsString(step) ? step->valuestring : "");
        table_add(&table, "%s", count_format(json_count(item, "bytes")).text);
        table_add(&table, "%.1f%%", 100 * json_number(item, "bytes") / json_number(reply, "bytes"));
        table_add(&table, "%s", count_format(json_count(item, "instances")).text);
        table_add(&table, "%s", path.size ? path.data : "");
    }
    putchar('\n');
    table_print(&table, stdout);
    if (count > rows)
        printf("... and %s more path%s; --rows or --json shows them\n", count_format(count - rows).text,
               count - rows == 1 ? "" : "s");
}

static int download(struct connection *connection, const char *path, const struct export *export, struct output *output,
                    struct error *error)
{
    AUTO_BUFFER struct buffer query = {0};
    query_add(&query, "retained", "1");
    export_add_to_query(export, &query);
    FILE *stream;
    int result = output_begin(output, &stream, error) ?: api_download(connection, path, &query, stream, error);
    /* The commit has the reason why a write failed. */
    if ((result < 0 && result != -ECANCELED) || (result = output_commit(output, error)) < 0)
        return result;
    api_log_notes(connection);
    log_info("wrote %s (%s): %s bytes alive", output_name(output), export->format->name,
             count_format(strtoull(api_header(connection, "St-Spy-Total", 0) ?: "", NULL, 10)).text);
    return 0;
}

int heap_save_retained(struct connection *connection, const char *path, const struct export *export,
                       struct error *error)
{
    AUTO_FREE char *file = export->path ? xstrdup(export->path) : export_default_path(export, "retained");
    struct output *output = NULL;
    int result = output_new(&output, file, error) ?: download(connection, path, export, output, error);
    output_free(output);
    return result;
}
