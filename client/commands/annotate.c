#include "profile/annotate.h"

#include "client/annotation.h"
#include "client/capture.h"
#include "client/command.h"
#include "client/export.h"
#include "client/inputs.h"
#include "client/query.h"
#include "util/clock.h"

#include <errno.h>

#define DEFAULT_DURATION_NS (5 * NS_PER_S)

static const struct option_spec annotate_options[] = {
    {"duration", 'd', "DURATION", "from now: 30, 90s, 5m, unlimited (default: 5s, or until a launched command ends)"},
    {"rate", 'r', "HZ", "samples a second, up to 10000 (default: 997); or the rate of raw files"},
    {"mode", 0, "MODE", "what to measure (default: cpu)"},
    {"by", 0, "KEYS", "lets --focus and --ignore match a vm, thread, process or cpu"},
    {"json", 'j', NULL, "print JSON"},
    {0},
};

struct job {
    const struct arguments *arguments;
    const char *method;
    int file_count; /* the first operands */
    struct format_options options;
    struct capture capture;
    FILE *json; /* takes the annotation, from a file or from the daemon */
    char *text;
    size_t size;
};

static int parse_files(const struct job *job, struct error *error)
{
    static const char *const live_only[] = {"duration", "mode", "last", "from", "to"};
    if (job->file_count == 0)
        return error_set(error, -EINVAL, "give a file or a target, such as --pid PID, and then the method");
    for (size_t i = 0; i < COUNT_OF(live_only); i++) {
        if (arguments_have(job->arguments, live_only[i]))
            return error_set(error, -EINVAL, "--%s needs a target, such as --pid PID, and not a file", live_only[i]);
    }
    return inputs_check(job->arguments, error);
}

static int parse(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    struct capture *capture = &job->capture;
    /* What follows -- is a command only if the method is all that came before it. */
    int words = arguments->operand_count - arguments->operands_after_dashes == 1 ? 1 : arguments->operand_count;
    if (words == 0 || !*arguments->operands[words - 1])
        return error_set(error, -EINVAL, "say which method, such as 'Report>>run', in quotes");
    job->method = arguments->operands[words - 1];
    job->file_count = words - 1;

    struct arguments launched = *arguments;
    launched.operands += words;
    launched.operand_count -= words;
    struct export export;
    if (export_parse(&export, arguments, error) < 0 ||
        target_parse(&capture->target, &launched, &capture->query, error) < 0)
        return -EINVAL;
    job->options = export.options;
    job->options.details = DETAIL_ALL;
    if (!capture->target.is_given)
        return parse_files(job, error);
    if (job->file_count > 0)
        return error_set(error, -EINVAL, "with a target, give only the method, in quotes, and not '%.60s' too",
                         arguments->operands[0]);
    if (!capture->target.command && !range_is_given(arguments) && !arguments_have(arguments, "duration"))
        query_add_seconds(&capture->query, "seconds", DEFAULT_DURATION_NS);
    return capture_parse(capture, &job->options, error);
}

static int print(struct job *job, struct error *error)
{
    AUTO_JSON cJSON *annotation = fflush(job->json) == 0 ? json_parse_clean(job->text) : NULL;
    if (!cJSON_IsObject(annotation))
        return error_set(error, -EBADMSG, "the answer is not an annotation");
    if (arguments_have(job->arguments, "json"))
        json_print(annotation);
    else
        annotation_print(annotation, stdout);
    /* A launched command may keep us waiting. */
    fflush(stdout);
    return 0;
}

static int annotate_files(struct job *job, struct error *error)
{
    struct profile *profile = NULL;
    int result = inputs_read(&profile, job->arguments, job->arguments->operands, job->file_count, NULL, error);
    if (result == 0 && !profile->details)
        result = error_set(error, -ENODATA, "%.200s has no lines; record with --detail all, in pprof or speedscope",
                           job->file_count > 1 ? "one of the files" : job->arguments->operands[0]);
    if (result == 0)
        result = annotate_write_json(profile, job->method, &job->options, job->json, error);
    profile_free(profile);
    return result ?: print(job, error);
}

static int ask_daemon(struct job *job, const char *path, struct buffer *query, struct error *error)
{
    query_add(query, "method", job->method);
    export_add_filter_to_query(&job->options, query);
    int result = capture_fetch(&job->capture, path, query, job->json, error);
    return result == -ECANCELED ? error_set(error, -ENOMEM, "out of memory") : result ?: print(job, error);
}

static int annotate_recording(void *context, const struct recording *recording, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s/annotate", recording->path);
    AUTO_BUFFER struct buffer query = {0};
    return ask_daemon(context, path, &query, error);
}

static int annotate(struct job *job)
{
    struct error error = {"out of memory"};
    if (!job->json)
        return command_failed(&error);
    if (parse(job, &error) < 0)
        return command_misused(&error);
    if (job->file_count > 0)
        return annotate_files(job, &error) < 0 ? command_failed(&error) : EXIT_SUCCESS;
    if (capture_connect(&job->capture, &error) < 0)
        return command_failed(&error);
    if (!range_is_given(job->arguments))
        return capture_live(&job->capture, annotate_recording, job);
    return ask_daemon(job, "annotate", &job->capture.query, &error) < 0 ? command_failed(&error) : EXIT_SUCCESS;
}

static int run(const struct arguments *arguments)
{
    struct job job = {.arguments = arguments, .capture = {.arguments = arguments, .needs_stdout = true}};
    job.json = open_memstream(&job.text, &job.size);
    int status = annotate(&job);
    if (job.json)
        fclose(job.json);
    free(job.text);
    capture_free(&job.capture);
    return status;
}

const struct command annotate_command = {
    .name = "annotate",
    .summary = "Print a method's source with the time of each line",
    .synopsis = "TARGET [OPTION]... METHOD\n       st-spyctl annotate [OPTION]... FILE... METHOD\n"
                "       st-spyctl annotate [OPTION]... METHOD -- COMMAND...",
    .operands = OPERANDS_WORDS,
    .options = {target_options, annotate_options, range_options, filter_options},
    .details = "METHOD is the name of any of its frames. Quote it, or the shell takes >> for itself.\n"
               "FILE is pprof or speedscope, recorded with --detail line or --detail all.\n"
               "\nExamples:\n"
               "  st-spyctl annotate -p 4242 'Report>>run'\n"
               "  st-spyctl annotate --image 'Shop*' --from 03:00 --to 03:15 'Order class>>load:'\n"
               "  st-spyctl annotate shop.pprof 'Shape>>area' --focus 'Report>>run' --json\n",
    .run = run,
};
