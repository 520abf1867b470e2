#include "client/api.h"
#include "client/command.h"
#include "profile/summary.h"
#include "util/duration.h"
#include "util/timestamp.h"

#define MIB (1024.0 * 1024.0)

static const struct option_spec options[] = {
    {"json", 'j', NULL, "print JSON, with the daemon's limits too"},
    {0},
};

static struct duration_text time_since(const cJSON *status, uint64_t ns)
{
    uint64_t now_ns = json_ns(status, "time");
    return duration_format(now_ns > ns ? now_ns - ns : 0);
}

static void print_reasons(const cJSON *reasons, const char *what)
{
    const cJSON *reason;
    cJSON_ArrayForEach (reason, reasons) {
        if (reason->string && json_count(reasons, reason->string))
            printf("             %s %s: %s\n", count_format(json_count(reasons, reason->string)).text, what,
                   reason->string);
    }
}

static void print_history(const cJSON *status)
{
    const cJSON *history = json_field(status, "history");
    uint64_t oldest_ns = json_ns(history, "oldest");
    printf("History      %s", json_text(history, "state"));
    if (strcmp(json_text(history, "state"), "off") != 0) {
        if (oldest_ns)
            printf(", back to %s (%s)", timestamp_format(oldest_ns).text, time_since(status, oldest_ns).text);
        else
            printf(", empty so far");
        if (json_ns(history, "oldest_exact") > oldest_ns)
            printf(", in coarser windows before %s", timestamp_format(json_ns(history, "oldest_exact")).text);
        if (json_count(history, "dropped_samples"))
            printf(", %s samples could not be stored", count_format(json_count(history, "dropped_samples")).text);
        printf("\n             %.0f Hz, %.2f of %.0f MiB, kept for %s", json_number(status, "rate"),
               json_number(history, "bytes") / MIB, json_number(history, "max_bytes") / MIB,
               duration_format(json_ns(history, "retention")).text);
    }
    putchar('\n');
    if (*json_text(history, "message"))
        printf("             %s\n", json_text(history, "message"));
}

static void print_push(const cJSON *push)
{
    if (!json_ns(push, "sent_until"))
        return;
    printf("Push         %s, sent up to %s\n", json_text(push, "state"),
           timestamp_format(json_ns(push, "sent_until")).text);
    if (*json_text(push, "message"))
        printf("             %s\n", json_text(push, "message"));
}

static void print_health(const cJSON *status)
{
    const cJSON *health = json_field(status, "health"), *unexamined = json_field(status, "unexamined"), *each;
    if (health)
        printf("Health       %s\n", json_text(health, "status"));
    cJSON_ArrayForEach (each, json_field(health, "problems"))
        printf("             %s: %s\n", json_text(each, "part"), json_text(each, "message"));
    if (json_count(unexamined, "count"))
        printf("Unexamined   %s, which may be VMs\n", count_format(json_count(unexamined, "count")).text);
    cJSON_ArrayForEach (each, json_field(unexamined, "processes"))
        printf("             pid %.0f: %s\n", json_number(each, "pid"), json_text(each, "reason"));
}

static void print_status(const cJSON *status, const struct connection *connection)
{
    const cJSON *samples = json_field(status, "samples");
    printf("Daemon       st-spyd %s on %s, up for %s\n", json_text(status, "version"), json_text(status, "host"),
           time_since(status, json_ns(status, "started")).text);
    print_health(status);
    printf("Reached at   %s\n", connection->name);
    printf("Page         %s\n", *json_text(status, "url") ? json_text(status, "url") : "off");
    printf("VMs          %.0f\n", json_number(status, "vms"));
    printf("Recordings   %.0f\n", json_number(status, "recordings"));
    printf("Uprobes      %s\n", json_flag(status, "uprobes") ? "on" : "off");
    printf("Samples      %s taken, %s lost, %s incomplete, %s truncated\n",
           count_format(json_count(samples, "taken")).text, count_format(json_count(samples, "lost")).text,
           count_format(json_count(samples, "incomplete")).text, count_format(json_count(samples, "truncated")).text);
    print_reasons(json_field(status, "lost_reasons"), "lost");
    print_reasons(json_field(status, "incomplete_reasons"), "incomplete");
    print_history(status);
    print_push(json_field(status, "push"));
}

static int run(const struct arguments *arguments)
{
    struct error error;
    AUTO_CONNECTION struct connection connection = {0};
    AUTO_JSON cJSON *status = NULL;
    if (connection_open(&connection, arguments, ANY_DAEMON, &error) < 0 ||
        api_call(&connection, "GET", "status", NULL, &status, &error) < 0)
        return command_failed(&error);
    if (connection.private_daemon.pid)
        log_warning("no daemon is running, so no history is kept; this is the status of a private one");
    if (arguments_have(arguments, "json"))
        json_print(status);
    else
        print_status(status, &connection);
    return EXIT_SUCCESS;
}

const struct command status_command = {
    .name = "status",
    .summary = "Show the daemon's health, and how far back history reaches",
    .synopsis = "[--json]",
    .options = {options},
    .run = run,
};
