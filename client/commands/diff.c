#include "profile/diff.h"

#include "client/api.h"
#include "client/command.h"
#include "client/detail_option.h"
#include "client/export.h"
#include "client/inputs.h"
#include "client/query.h"
#include "client/target.h"
#include "profile/read.h"
#include "profile/report.h"
#include "util/clock.h"
#include "util/timestamp.h"

#include <errno.h>

static const struct option_spec diff_options[] = {
    {"after", 0, "FROM..TO", "from history: 03:00..03:15, or '10m ago..' up to now"},
    {"last", 0, "DURATION", "instead of --after: this long, up to now"},
    {"before", 0, "FROM..TO", "default: as long as --after, and right before it"},
    {"output", 'o', "FILE", "where to write (default: standard output); .svg gives the flamegraph"},
    {"format", 'f', "FORMAT", "text (the default) or flamegraph"},
    {"rows", 'n', "COUNT", "of each table (default: 20)"},
    {"by", 0, "KEYS", "split by any of vm, thread, process and cpu, with commas"},
    {0},
};

struct job {
    const struct arguments *arguments;
    struct export export;
    bool wants_flamegraph;
    uint32_t rows;
    struct buffer target;
    struct time_range ranges[DIFF_SIDES];
    struct profile *profiles[DIFF_SIDES];
    char *names[DIFF_SIDES];
    struct diff diff;
};

static int parse_range(const char *text, uint64_t now_ns, struct time_range *range, struct error *error)
{
    const char *dots = strstr(text, "..");
    if (!dots)
        return error_set(error, -EINVAL, "a range is FROM..TO, such as 03:00..03:15, not '%.60s'", text);
    AUTO_FREE char *from = xasprintf("%.*s", (int)(dots - text), text);
    return timestamp_parse_range(from, dots[2] ? dots + 2 : NULL, now_ns, range, error);
}

static int parse_ranges(struct job *job, struct error *error)
{
    const char *before = arguments_value(job->arguments, "before"), *after = arguments_value(job->arguments, "after");
    uint64_t now_ns = unix_ns(), length_ns = 0;
    if (arguments_duration(job->arguments, "last", &length_ns, error) < 0)
        return -EINVAL;
    if (!after == !length_ns)
        return error_set(error, -EINVAL, "give one of --after FROM..TO and --last DURATION");
    struct time_range *later = &job->ranges[DIFF_AFTER];
    *later = (struct time_range){length_ns < now_ns ? now_ns - length_ns : 0, now_ns};
    if (after && parse_range(after, now_ns, later, error) < 0)
        return -EINVAL;
    if (before)
        return parse_range(before, now_ns, &job->ranges[DIFF_BEFORE], error);
    length_ns = later->to_ns - later->from_ns;
    job->ranges[DIFF_BEFORE] =
        (struct time_range){length_ns < later->from_ns ? later->from_ns - length_ns : 0, later->from_ns};
    return 0;
}

static int parse_sources(struct job *job, struct error *error)
{
    struct arguments options = *job->arguments;
    options.operand_count = 0;
    struct target target;
    if (target_parse(&target, &options, &job->target, error) < 0)
        return -EINVAL;
    bool has_range =
        arguments_have(&options, "before") || arguments_have(&options, "after") || arguments_have(&options, "last");
    if (job->arguments->operand_count == DIFF_SIDES && !target.is_given && !has_range)
        return inputs_check(job->arguments, error);
    if (job->arguments->operand_count == 0 && target.is_given)
        return parse_ranges(job, error);
    return error_set(error, -EINVAL, "give two files; or a target, such as --pid PID, with --after or --last");
}

static int parse_output(struct job *job, struct error *error)
{
    if (export_parse(&job->export, job->arguments, error) < 0 ||
        arguments_number(job->arguments, "rows", &job->rows, error) < 0)
        return -EINVAL;
    bool is_chosen = arguments_have(job->arguments, "format") || (job->export.path && format_by_path(job->export.path));
    const char *format = is_chosen ? job->export.format->name : "text";
    job->wants_flamegraph = strcmp(format, "flamegraph") == 0;
    if (!job->wants_flamegraph && strcmp(format, "text") != 0)
        return error_set(error, -EINVAL, "diff writes text or a flamegraph, not %s", format);
    /* In inverted stacks, the roots would have all the own time. */
    job->export.options.filter.invert &= job->wants_flamegraph;
    return 0;
}

static int read_range(struct job *job, struct connection *connection, enum diff_side side, struct error *error)
{
    struct time_range range = job->ranges[side];
    job->names[side] = xasprintf("%s to %s", timestamp_format(range.from_ns).text, timestamp_format(range.to_ns).text);
    AUTO_BUFFER struct buffer query = {0};
    buffer_append(&query, job->target.data, job->target.size);
    query_add_seconds(&query, "from", range.from_ns);
    query_add_seconds(&query, "to", range.to_ns);
    query_add(&query, "format", "pprof");
    detail_add_to_query(job->export.options.details, &query);
    query_add(&query, "by", group_keys_have(&job->export.options.by, GROUP_CPU) ? "cpu" : NULL);

    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    struct error cause = {"out of memory"};
    FILE *memory = open_memstream(&bytes, &size);
    int result = memory ? api_download(connection, "profile", &query, memory, &cause) : -ENOMEM;
    if (memory)
        fclose(memory);
    struct read_options options = {.sample_type = arguments_value(job->arguments, "sample-type")};
    if (result == 0)
        result = profile_read(&job->profiles[side], bytes, size, &options, &cause);
    return result < 0 ? error_set(error, result, "%s: %s", job->names[side], cause.message) : 0;
}

static int read_sides(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    AUTO_CONNECTION struct connection connection = {0};
    int result = arguments->operand_count ? 0 : connection_open(&connection, arguments, RESIDENT_DAEMON, error);
    for (enum diff_side side = 0; side < DIFF_SIDES && result == 0; side++) {
        if (arguments->operand_count == 0) {
            result = read_range(job, &connection, side, error);
        } else {
            job->names[side] = xstrdup(arguments->operands[side]);
            result = inputs_read(&job->profiles[side], arguments, &arguments->operands[side], 1,
                                 &job->export.options.details, error);
        }
    }
    return result;
}

static int write_diff(void *context, FILE *out, struct error *error)
{
    struct job *job = context;
    int result = diff_build(&job->diff, (const struct profile *const *)job->profiles, (const char *const *)job->names,
                            &job->export.options, error);
    if (result < 0)
        return result;
    if (job->wants_flamegraph)
        diff_write_flamegraph(&job->diff, &job->export.options, out);
    else
        diff_write_table(&job->diff, job->rows, out);
    diff_free(&job->diff);
    return 0;
}

static int run(const struct arguments *arguments)
{
    struct job job = {.arguments = arguments, .rows = REPORT_DEFAULT_ROWS};
    struct error error;
    int status = EXIT_SUCCESS;
    if (parse_sources(&job, &error) < 0 || parse_output(&job, &error) < 0)
        status = command_misused(&error);
    else if (read_sides(&job, &error) < 0 || write_result(job.export.path, write_diff, &job, &error) < 0)
        status = command_failed(&error);
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        profile_free(job.profiles[side]);
        free(job.names[side]);
    }
    buffer_free(&job.target);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Compare two saved profiles, or two times in history",
    .synopsis =
        "BEFORE AFTER [OPTION]...\n       st-spyctl diff TARGET [--before FROM..TO] --after FROM..TO [OPTION]...",
    .operands = OPERANDS_WORDS,
    .options = {target_options, diff_options, sample_type_options, detail_options, filter_options},
    .details = "BEFORE and AFTER are files, as for 'report'. Both sides are scaled to the same total.\n"
               "\nExamples:\n"
               "  st-spyctl diff old.pprof new.pprof\n"
               "  st-spyctl diff old.folded new.folded -o change.svg\n"
               "  st-spyctl diff --image 'Shop*' --before 'yesterday 03:00..04:00' --after 03:00..04:00\n"
               "  st-spyctl diff -p 4242 --last 10m\n",
    .run = run,
};
