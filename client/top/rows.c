#include "client/top/rows.h"

#include "profile/summary.h"
#include "util/buffer.h"
#include "util/duration.h"

const char *const top_view_names[TOP_VIEW_COUNT] = {"methods", "classes", "processes", "vms"};
const char *const top_order_names[TOP_ORDER_COUNT] = {"own", "total", "name"};
const char *const top_view_headings[TOP_VIEW_COUNT] = {"METHOD", "CLASS", "PROCESS", "VM"};

bool top_view_has_gc(enum top_view view)
{
    return view == TOP_PROCESSES || view == TOP_VMS;
}

static double percent(double part, double whole)
{
    return whole <= 0 ? 0 : part >= whole ? 100 : 100 * part / whole;
}

/* Such as "  [running 34%, waiting 66%]", where the table has every Process. */
static void append_states(struct buffer *name, const cJSON *row)
{
    const cJSON *states = json_field(row, "states"), *state;
    cJSON_ArrayForEach (state, states)
        buffer_printf(name, "%s%s %.0f%%%s", state == states->child ? "  [" : ", ", state->string,
                      percent(state->valuedouble, json_number(row, "total")), state->next ? "" : "]");
}

static void append_process(struct buffer *name, const cJSON *row)
{
    double priority = json_number(row, "priority");
    const char *text = json_text(row, "name"), *label = json_text(row, "label");
    if (!*text && priority > 0)
        buffer_append_text(name, *label ? label : "Process");
    else if (priority > 0)
        buffer_printf(name, "%s (priority %.0f)", text, priority);
    else if (*text == '[')
        buffer_append_text(name, text); /* Processes that were not read, or got no row of their own */
    else
        buffer_printf(name, "%s (outside Smalltalk)", *text ? text : "Unknown thread");
    if (json_count(row, "at_least") > 1)
        buffer_printf(name, ", %s or more alike", count_format(json_count(row, "at_least")).text);
}

static char *name_of(const cJSON *table, const cJSON *row, enum top_view view)
{
    struct buffer name = {0};
    if (view == TOP_PROCESSES)
        append_process(&name, row);
    else
        buffer_append_text(&name, json_text(row, "name"));
    if (view == TOP_VMS || (view == TOP_PROCESSES && cJSON_GetArraySize(json_field(table, "vms")) > 1))
        buffer_printf(&name, " (pid %.0f)", json_number(row, "pid"));
    if (view == TOP_VMS && *json_text(row, "reason"))
        buffer_printf(&name, " %s: %s", json_text(row, "status"), json_text(row, "reason"));
    if (json_ns(row, "ended"))
        buffer_append_text(&name, " ended");
    append_states(&name, row);
    return buffer_take(&name);
}

static int falling(double a, double b)
{
    return (a < b) - (a > b);
}

static int compare_rows(const void *left, const void *right, void *context)
{
    const struct top_row *a = left, *b = right;
    enum top_order order = *(const enum top_order *)context;
    int own = falling(a->own_s, b->own_s), total = falling(a->total_s, b->total_s);
    int first = order == TOP_BY_OWN ? own : total, second = order == TOP_BY_OWN ? total : own;
    if (order == TOP_BY_NAME || (!first && !second))
        return strcmp(a->name, b->name);
    return first ? first : second;
}

top_rows top_rows_of(const cJSON *table, const struct top_settings *settings)
{
    top_rows rows = {0};
    double all_s = json_number(table, "cpu") * json_number(table, "seconds");
    const cJSON *item;
    cJSON_ArrayForEach (item, json_field(table, top_view_names[settings->view])) {
        struct top_row row = {
            .name = name_of(table, item, settings->view),
            .kind = json_text(item, "kind"),
            .own_s = json_number(item, "own"),
            .total_s = json_number(item, "total"),
            .own_percent = percent(json_number(item, "own"), all_s),
            .total_percent = percent(json_number(item, "total"), all_s),
            .gc_percent = percent(json_number(item, "gc"), json_number(item, "total")),
        };
        if (strcasestr(row.name, settings->filter))
            ARRAY_PUSH(&rows, row);
        else
            free(row.name);
    }
    if (rows.count > 1)
        qsort_r(rows.items, rows.count, sizeof *rows.items, compare_rows, (void *)&settings->order);
    return rows;
}

uint64_t top_rows_left_out(const cJSON *table, enum top_view view)
{
    return json_count(json_field(table, "rows_left_out"), top_view_names[view]);
}

const char *top_caveat(const cJSON *table, enum top_view view)
{
    const cJSON *row;
    cJSON_ArrayForEach (row, json_field(table, top_view_names[view])) {
        if (json_number(row, "priority") > 0 && !*json_text(row, "name") && !json_number(row, "id"))
            return "Processes with no name and no #hash share a row if they have the same priority and were forked in "
                   "the same method.";
    }
    return NULL;
}

void top_rows_free(top_rows *rows)
{
    ARRAY_FOREACH (row, rows)
        free(row->name);
    ARRAY_FREE(rows);
}

char *top_title(const cJSON *table)
{
    const cJSON *vms = json_field(table, "vms"), *vm = cJSON_GetArrayItem(vms, 0);
    int count = cJSON_GetArraySize(vms);
    if (count == 1)
        return xasprintf("%s (pid %.0f)", basename(json_text(vm, "name")), json_number(vm, "pid"));
    return count ? xasprintf("%d VMs", count) : xstrdup("No VM");
}

char *top_summary(const cJSON *table)
{
    const cJSON *samples = json_field(table, "samples");
    const char *measure = json_flag(table, "every_process")               ? "Wall, summed over all Processes,"
                          : strcmp(json_text(table, "mode"), "wall") == 0 ? "Wall"
                                                                          : "CPU";
    return xasprintf("%s %.1f%%  GC %.1f%%  %s samples in %s at %.0f Hz, %s lost, %s incomplete", measure,
                     100 * json_number(table, "cpu"), 100 * json_number(table, "gc_share"),
                     count_format(json_count(samples, "taken")).text, duration_format(json_ns(table, "seconds")).text,
                     json_number(table, "rate"), count_format(json_count(samples, "lost")).text,
                     count_format(json_count(samples, "incomplete")).text);
}

static void add_counter(struct buffer *line, const cJSON *table, const char *name, bool is_bytes, const char *before,
                        const char *after)
{
    static const char *const units[] = {" B", " KiB", " MiB", " GiB", " TiB"};
    const cJSON *counter = json_field(json_field(table, "counters"), name);
    if (!cJSON_IsNumber(counter))
        return;
    double value = counter->valuedouble;
    size_t unit = 0;
    for (; is_bytes && value >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        value /= 1024;
    buffer_printf(line, "%s%s%.*f%s%s", line->size ? "  " : "", before, value > 0 && value < 100, value,
                  is_bytes ? units[unit] : "", after);
}

char *top_memory(const cJSON *table)
{
    struct buffer line = {0};
    add_counter(&line, table, "resident", true, "Resident ", "");
    add_counter(&line, table, "heap_size", true, "Heap ", "");
    add_counter(&line, table, "heap_used", true, "Used ", "");
    add_counter(&line, table, "allocated", true, "Allocating ", "/s");
    return buffer_take(&line);
}

char *top_rates(const cJSON *table)
{
    struct buffer line = {0};
    add_counter(&line, table, "scavenges", false, "Scavenges ", "/s");
    add_counter(&line, table, "full_collections", false, "Full GCs ", "/s");
    add_counter(&line, table, "code_compactions", false, "Code compactions ", "/s");
    add_counter(&line, table, "process_switches", false, "Switches ", "/s");
    return buffer_take(&line);
}
