#include "client/command.h"
#include "client/detail_option.h"
#include "client/export.h"
#include "client/inputs.h"
#include "profile/show_details.h"
#include "profile/summary.h"

struct job {
    struct profile *profile;
    struct export export;
};

static int write_profile(void *context, FILE *out, struct error *error)
{
    const struct job *job = context;
    return format_write(job->export.format, job->profile, &job->export.options, out, error);
}

/* Only a report and a flamegraph show their notes. */
static void log_notes(const struct job *job)
{
    const char *format = job->export.format->name;
    if (strcmp(format, "text") == 0 || strcmp(format, "flamegraph") == 0)
        return;
    ARRAY_FOREACH (label, &job->profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) == 0 && !is_note_on_other_detail(label, job->export.options.details))
            log_info("%s", label->value);
    }
    if (job->profile->decimals && !job->export.format->has_fractions)
        log_warning("%s has only whole samples, so their fractions are rounded; speedscope keeps them", format);
}

static void log_closing_line(const struct job *job, const char *path)
{
    const struct profile *profile = job->profile;
    uint64_t total = profile_summarize(profile).total;
    uint64_t left =
        filter_total(&job->export.options.filter, &job->export.options.by, job->export.options.details, profile);
    log_info("wrote %s (%s) from %s %s%s%s", path, job->export.format->name, weight_count_format(profile, total).text,
             profile_unit_name(profile->mode), left == total ? "" : ", of which the filters leave ",
             left == total ? "" : weight_count_format(profile, left).text);
}

static int run(const struct arguments *arguments)
{
    struct job job = {0};
    struct error error;
    if (inputs_check(arguments, &error) < 0 || export_parse(&job.export, arguments, &error) < 0)
        return command_misused(&error);
    if (inputs_read(&job.profile, arguments, arguments->operands, arguments->operand_count, &job.export.options.details,
                    &error) < 0)
        return command_failed(&error);

    AUTO_FREE char *title = inputs_title(job.profile, arguments);
    AUTO_FREE char *path =
        job.export.path ? xstrdup(job.export.path) : export_default_path(&job.export, arguments->operands[0]);
    job.export.options.title = title;
    int result = write_result(path, write_profile, &job, &error);
    if (result == 0)
        log_notes(&job);
    if (result == 0 && strcmp(path, "-") != 0)
        log_closing_line(&job, path);
    profile_free(job.profile);
    return result < 0 ? command_failed(&error) : EXIT_SUCCESS;
}

const struct command convert_command = {
    .name = "convert",
    .summary = "Merge and filter saved profiles, and write them in any format",
    .synopsis = "FILE... [-f FORMAT] [-o FILE] [OPTION]...",
    .operands = OPERANDS_WORDS,
    .options = {export_options, input_options, sample_type_options, detail_options, filter_options},
    .details = INPUTS_HELP "\nExamples:\n"
                           "  st-spyctl convert shop.pprof -o shop.svg\n"
                           "  st-spyctl convert *.folded --rate 997 -o week.firefox.json.gz\n"
                           "  st-spyctl convert shop.speedscope.json --invert -f raw -o -\n",
    .writes_profile = true,
    .run = run,
};
