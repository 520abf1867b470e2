#include "client/api.h"
#include "client/command.h"
#include "client/detail_option.h"
#include "client/launch.h"
#include "client/query.h"
#include "client/recording.h"
#include "client/signals.h"
#include "client/table.h"
#include "client/target.h"
#include "client/top/screen.h"
#include "util/clock.h"
#include "util/text.h"
#include "util/timestamp.h"

#include <errno.h>
#include <poll.h>

enum {
    PLAIN_ROWS = 20,
    /* A filter can only find the rows that the daemon sends. */
    REQUESTED_ROWS = 1000,
    POLL_MS = 50,
    LATE_AFTER_SECONDS = 5,
};

static const struct option_spec options[] = {
    {"delay", 0, "SECONDS", "the time between tables (default: 1)"},
    {"window", 0, "DURATION|all", "how far back a table reaches (default: 10 s)"},
    {"rate", 'r', "HZ", "samples a second, up to 10000 (default: 99)"},
    {"view", 0, "VIEW", "methods (the default), classes, processes or vms"},
    {"sort", 0, "ORDER", "own (the default), total or name"},
    {"filter", 0, "TEXT", "only the rows whose name holds this"},
    {"count", 'n', "N", "print N plain tables, and quit"},
    {"rows", 0, "N", "the rows of a plain table (default: 20)"},
    {"plain", 0, NULL, "print plain tables on a terminal too"},
    {"json", 'j', NULL, "print each table as a line of JSON"},
    {"idle", 'i', NULL, "measure wall time; the view of Processes then has the waiting ones"},
    {"full-filenames", 0, NULL, "does nothing: the table shows no files"},
    {"nonblocking", 0, NULL, "does nothing: the VM is never paused"},
    {"native", 0, NULL, "does nothing: native frames are always sampled"},
    {0},
};

struct top {
    const struct arguments *arguments;
    struct target target;
    struct buffer query;
    struct top_settings settings;
    uint32_t most_tables, most_rows, printed;
    struct connection connection;
    struct launch launch;
    struct screen *screen;
    bool has_every_process; /* the stream does */
    uint64_t delay_ns;
    uint64_t late_ns; /* monotonic: when the next table is overdue; 0 once that has been said */
    cJSON *last_table;
    bool has_target_ended;
};

/* Returns the index of the option's value among `names`, 0 if it is absent, or -EINVAL. */
static int choice(const struct arguments *arguments, const char *option, const char *const *names, int count,
                  struct error *error)
{
    const char *value = arguments_value(arguments, option);
    AUTO_BUFFER struct buffer known = {0};
    for (int i = 0; i < count; i++) {
        if (!value || strcmp(value, names[i]) == 0)
            return i;
        buffer_printf(&known, "%s%s", i ? ", " : "", names[i]);
    }
    return error_set(error, -EINVAL, "--%s is one of %s, not '%.40s'", option, known.data, value);
}

static int parse(struct top *top, struct error *error)
{
    const struct arguments *arguments = top->arguments;
    const char *window = arguments_value(arguments, "window"), *filter = arguments_value(arguments, "filter");
    int view = choice(arguments, "view", top_view_names, TOP_VIEW_COUNT, error);
    int order = choice(arguments, "sort", top_order_names, TOP_ORDER_COUNT, error);
    uint64_t ns;
    uint32_t rate;
    enum frame_detail details;
    top->most_rows = PLAIN_ROWS;
    top->delay_ns = NS_PER_S;
    if (view < 0 || order < 0 || target_parse_required(&top->target, arguments, &top->query, error) < 0 ||
        arguments_duration(arguments, "delay", &top->delay_ns, error) < 0 ||
        (window && strcmp(window, "all") != 0 && arguments_duration(arguments, "window", &ns, error) < 0) ||
        detail_option_parse(&details, arguments, error) < 0 || arguments_rate(arguments, &rate, error) < 0 ||
        arguments_number(arguments, "count", &top->most_tables, error) < 0 ||
        arguments_number(arguments, "rows", &top->most_rows, error) < 0)
        return -EINVAL;

    top->settings = (struct top_settings){.details = details, .view = view, .order = order};
    text_copy_clean(top->settings.filter, sizeof top->settings.filter, filter ? filter : "");
    query_add(&top->query, "stream", "1");
    query_add(&top->query, "delay", arguments_value(arguments, "delay"));
    query_add(&top->query, "window", window);
    query_add(&top->query, "rate", arguments_value(arguments, "rate"));
    query_add(&top->query, "mode", arguments_have(arguments, "idle") ? "wall" : NULL);
    query_add_number(&top->query, "limit", REQUESTED_ROWS);
    return 0;
}

static void print_rows(const struct top *top, const cJSON *table)
{
    bool has_gc = top_view_has_gc(top->settings.view);
    struct table text = {.alignment = has_gc ? "rrrrrl" : "rrrrl"};
    static const char *const headings[] = {"OWN%", "TOTAL%", "OWN", "TOTAL", "GC%"};
    for (size_t i = 0; i < strlen(text.alignment) - 1; i++)
        table_add(&text, "%6s", headings[i]);
    table_add(&text, "%s", top_view_headings[top->settings.view]);

    top_rows rows = top_rows_of(table, &top->settings);
    for (size_t i = 0; i < rows.count && i < top->most_rows; i++) {
        table_add(&text, "%.1f", rows.items[i].own_percent);
        table_add(&text, "%.1f", rows.items[i].total_percent);
        table_add(&text, "%.2fs", rows.items[i].own_s);
        table_add(&text, "%.2fs", rows.items[i].total_s);
        if (has_gc)
            table_add(&text, "%.1f", rows.items[i].gc_percent);
        table_add(&text, "%s", rows.items[i].name);
    }
    table_print(&text, stdout);
    uint64_t left_out = top_rows_left_out(table, top->settings.view);
    left_out += rows.count > top->most_rows ? rows.count - top->most_rows : 0;
    if (left_out)
        printf("... and %llu more row%s\n", (unsigned long long)left_out, left_out == 1 ? "" : "s");
    const char *caveat = top_caveat(table, top->settings.view);
    if (caveat)
        printf("Note: %s\n", caveat);
    top_rows_free(&rows);
}

static void print_table(struct top *top, const cJSON *table)
{
    const cJSON *vm;
    cJSON_ArrayForEach (vm, json_field(table, "vms")) {
        if (top->printed == 0)
            warn_if_not_sampled(vm);
    }
    if (arguments_have(top->arguments, "json")) {
        json_print(table);
    } else {
        AUTO_FREE char *title = top_title(table), *summary = top_summary(table);
        printf("%s%s  %s\n%s\n", top->printed ? "\n" : "", timestamp_format(json_ns(table, "time")).text, title,
               summary);
        AUTO_FREE char *memory = top_memory(table), *rates = top_rates(table);
        printf("%s%s%s%s", memory, *memory ? "\n" : "", rates, *rates ? "\n" : "");
        const cJSON *note;
        cJSON_ArrayForEach (note, json_field(table, "notes"))
            printf("Note: %s\n", cJSON_GetStringValue(note) ?: "");
        print_rows(top, table);
    }
    fflush(stdout);
    top->printed++;
}

static enum screen_wish wish_of_user(struct top *top)
{
    launch_update(&top->launch);
    if (signals_ask_to_stop() || ferror(stdout) || (top->most_tables && top->printed == top->most_tables))
        return SCREEN_QUIT;
    return top->screen ? screen_update(top->screen) : SCREEN_CONTINUE;
}

static void wait_a_moment(const struct top *top)
{
    poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, top->screen != NULL, POLL_MS);
}

static void expect_table(struct top *top)
{
    top->late_ns = monotonic_ns() + top->delay_ns + LATE_AFTER_SECONDS * NS_PER_S;
}

static void say_if_late(struct top *top)
{
    if (!top->late_ns || monotonic_ns() < top->late_ns)
        return;
    top->late_ns = 0;
    if (top->screen)
        screen_note_silence(top->screen);
    else
        log_warning("no answer from %s; still waiting", top->connection.name);
}

static void take_table(struct top *top, cJSON *table)
{
    top->has_target_ended = json_flag(table, "target_ended");
    cJSON_Delete(top->last_table);
    top->last_table = table;
    if (top->screen)
        screen_show(top->screen, cJSON_Duplicate(table, true));
    else
        print_table(top, table);
    expect_table(top);
}

/* Reading the Processes that do not run has a cost, so it is asked for only while they show. */
static bool wants_every_process(const struct top *top)
{
    enum top_view view = top->screen ? screen_view(top->screen) : top->settings.view;
    return view == TOP_PROCESSES && arguments_have(top->arguments, "idle");
}

static struct api_stream *open_stream(struct top *top)
{
    AUTO_BUFFER struct buffer query = {0};
    buffer_append(&query, top->query.data, top->query.size);
    top->has_every_process = wants_every_process(top);
    query_add(&query, "by", top->has_every_process ? "process" : NULL);
    detail_add_to_query(top->screen ? screen_details(top->screen) : top->settings.details, &query);
    expect_table(top);
    return api_stream_open(&top->connection, "top", &query);
}

static int follow(struct top *top, struct error *error)
{
    int result = 0;
    struct api_stream *stream = NULL;
    for (enum screen_wish wish; result >= 0 && !top->has_target_ended && (wish = wish_of_user(top)) != SCREEN_QUIT;) {
        if (!stream || wish == SCREEN_RESET || wants_every_process(top) != top->has_every_process) {
            api_stream_close(stream);
            stream = open_stream(top);
        }
        cJSON *table;
        result = api_stream_next(stream, top->screen ? STDIN_FILENO : -1, &table, error);
        bool is_at_limit = result > 0 && strcmp(json_text(table, "stop_reason"), "limit") == 0;
        if (result > 0)
            take_table(top, table);
        say_if_late(top);
        if (is_at_limit)
            result =
                error_set(error, -EDQUOT,
                          "the daemon stopped this table, because recordings hold too much memory; run fewer at once");
        /* A launched command is no VM yet. */
        if (top->launch.pid && (result == -ENOEXEC || result == -ENOENT) && !top->launch.has_exited) {
            api_stream_close(stream);
            stream = NULL;
            result = 0;
            wait_a_moment(top);
        }
    }
    api_stream_close(stream);
    if (top->launch.has_exited && (result == -ENOEXEC || result == -ENOENT))
        return error_set(error, result, "%s ended before a VM was seen", top->launch.name);
    while (top->has_target_ended && top->screen && screen_is_held(top->screen) && wish_of_user(top) != SCREEN_QUIT)
        wait_a_moment(top);
    return result < 0 ? result : 0;
}

static int show(struct top *top)
{
    struct error error;
    if (parse(top, &error) < 0)
        return command_misused(&error);
    if (connection_open(&top->connection, top->arguments, ANY_DAEMON, &error) < 0)
        return command_failed(&error);

    if (!top->target.command)
        target_warn_of_missing(&top->target, &top->connection);
    bool wants_screen = !top->most_tables && !arguments_have(top->arguments, "plain") &&
                        !arguments_have(top->arguments, "json") && isatty(STDOUT_FILENO);
    if (top->target.command) {
        enum launch_output output = wants_screen ? LAUNCH_DETACHED : LAUNCH_TO_STDERR;
        if (connection_require_local(&top->connection, &error) < 0 ||
            launch_start(&top->launch, top->target.command, output, top->connection.private_daemon.pid, &error) < 0)
            return command_failed(&error);
        query_add_number(&top->query, "pid", top->launch.pid);
    }

    top->screen = wants_screen ? screen_open(&top->settings) : NULL;
    int result = follow(top, &error);
    screen_close(top->screen);
    /* The screen is gone, and with it the only sight of the end, or of the time before the daemon went. */
    if (top->last_table && top->screen && (top->has_target_ended || result < 0))
        print_table(top, top->last_table);
    if (top->has_target_ended)
        log_info("the VM has ended");
    int status = result < 0 ? command_failed(&error) : EXIT_SUCCESS;
    int command_status = launch_finish(&top->launch, result == 0 && !top->has_target_ended);
    return command_status ? command_status : status;
}

static int run(const struct arguments *arguments)
{
    struct top top = {.arguments = arguments};
    int status = show(&top);
    cJSON_Delete(top.last_table);
    connection_close(&top.connection);
    buffer_free(&top.query);
    return status;
}

const struct command top_command = {
    .name = "top",
    .summary = "Show live where the time goes, by method, class, Process or VM",
    .synopsis = "TARGET [OPTION]...\n       st-spyctl top [OPTION]... -- COMMAND...",
    .operands = OPERANDS_PROGRAM,
    .options = {target_options, options, detail_options},
    .details = "Keys: 1-4 or Tab view, s sort, / filter, d detail, Space pause, r reset,\n"
               "arrows scroll, q quit\n\n"
               "Examples:\n"
               "  st-spyctl top -p 4242\n"
               "  st-spyctl top -p 4242 --detail line\n"
               "  st-spyctl top --all --view processes --delay 5 -n 1\n"
               "  st-spyctl top -p 4242 -i --view processes    (what each Process is doing)\n",
    .run = run,
};
