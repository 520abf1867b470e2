#include "profile/report.h"

#include "client/command.h"
#include "client/detail_option.h"
#include "client/export.h"
#include "client/inputs.h"

#include <errno.h>

static const struct option_spec report_options[] = {
    {"method", 'm', "NAME", "the callers and callees of this method; a part of its name will do"},
    {"rows", 'n', "COUNT", "of each table (default: 20)"},
    {"threshold", 0, "PERCENT", "the smallest branch in the tree (default: 1)"},
    {"by", 0, "KEYS", "split the tree by any of vm, thread, process and cpu, with commas"},
    {"output", 'o', "FILE", "where to write (default: standard output)"},
    {0},
};

struct job {
    struct profile *profile;
    struct export export;
    struct report_options report;
};

static int parse_threshold(const char *text, double *share, struct error *error)
{
    if (!text)
        return 0;
    char *rest;
    *share = strtod(text, &rest) / 100;
    if (rest == text || (*rest && strcmp(rest, "%") != 0) || !(*share >= 0 && *share <= 1))
        return error_set(error, -EINVAL, "--threshold needs a percentage from 0 to 100, not '%.60s'", text);
    return 0;
}

static int check_ending(const char *path, struct error *error)
{
    const struct format *format = path ? format_by_path(path) : NULL;
    if (format && strcmp(format->name, "text") != 0)
        return error_set(error, -EINVAL, "report writes text, not %s; 'convert' writes the other formats",
                         format->name);
    return 0;
}

static int write_report(void *context, FILE *out, struct error *error)
{
    const struct job *job = context;
    return report_write(job->profile, &job->export.options, &job->report, out, error);
}

static int run(const struct arguments *arguments)
{
    uint32_t shared_callers = 0;
    struct job job = {.report = {REPORT_DEFAULT_ROWS, REPORT_DEFAULT_LEAST_SHARE, arguments_value(arguments, "method"),
                                 &shared_callers}};
    struct error error;
    if (inputs_check(arguments, &error) < 0 || export_parse(&job.export, arguments, &error) < 0 ||
        check_ending(job.export.path, &error) < 0 ||
        arguments_number(arguments, "rows", &job.report.rows, &error) < 0 ||
        parse_threshold(arguments_value(arguments, "threshold"), &job.report.least_share, &error) < 0)
        return command_misused(&error);
    if (inputs_read(&job.profile, arguments, arguments->operands, arguments->operand_count, &job.export.options.details,
                    &error) < 0)
        return command_failed(&error);
    AUTO_FREE char *title = inputs_title(job.profile, arguments);
    job.export.options.title = title;
    int result = write_result(job.export.path, write_report, &job, &error);
    if (result == 0 && shared_callers)
        log_info("most samples share their first %u callers; --skip-shared-callers leaves those out", shared_callers);
    profile_free(job.profile);
    return result < 0 ? command_failed(&error) : EXIT_SUCCESS;
}

const struct command report_command = {
    .name = "report",
    .summary = "Print the hottest methods and the call tree of saved profiles",
    .synopsis = "FILE... [OPTION]...",
    .operands = OPERANDS_WORDS,
    .options = {report_options, input_options, sample_type_options, detail_options, filter_options},
    .details = INPUTS_HELP "\nExamples:\n"
                           "  st-spyctl report shop.pprof\n"
                           "  st-spyctl report shop.pprof --hide-native --fold-recursion --skip-shared-callers\n"
                           "  st-spyctl report monday.folded tuesday.folded --method 'Order>>total'\n",
    .run = run,
};
