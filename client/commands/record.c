#include "client/capture.h"
#include "client/command.h"
#include "client/detail_option.h"
#include "client/export.h"
#include "client/output.h"
#include "client/query.h"
#include "client/signals.h"
#include "client/viewer.h"
#include "util/clock.h"
#include "util/timestamp.h"

#include <errno.h>
#include <sys/stat.h>

static const struct option_spec live_options[] = {
    {"duration", 'd', "DURATION", "from now: 30, 90s, 5m (default: until Ctrl-C or the VM's exit)"},
    {"rate", 'r', "HZ", "samples a second, up to 10000 (default: 997)"},
    {"mode", 0, "MODE", "cpu (default), wall, alloc, or retained: what is allocated and stays alive"},
    {"idle", 'i', NULL, "the same as --mode wall"},
    {"open", 0, NULL, "then show the profile in a browser, as 'view' does"},
    {"capture", 0, NULL, "show a launched command's output only if it fails"},
    {"hideprogress", 0, NULL, "show no progress line"},
    {"nonblocking", 0, NULL, "does nothing: the VM is never paused"},
    {"native", 'n', NULL, "does nothing: native frames are always recorded"},
    {"function", 'F', NULL, "the same as --nolineno"},
    {0},
};

struct job {
    const struct arguments *arguments;
    struct capture capture;
    struct export export;
    struct output *output;
    struct viewer viewer; /* with --open */
    bool can_view;
};

static int prepare_output(struct job *job, struct error *error)
{
    static const char *const subjects[] = {"pid", "vm", "image"};
    const char *subject = job->capture.target.command ? job->capture.target.command[0] : "";
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        if (arguments_have(job->arguments, subjects[i]))
            subject = arguments_value(job->arguments, subjects[i]);
    }
    AUTO_FREE char *path = job->export.path ? xstrdup(job->export.path) : export_default_path(&job->export, subject);
    return output_new(&job->output, path, error);
}

static double header_number(struct job *job, const char *name)
{
    const char *text = api_header(&job->capture.connection, name, 0);
    double number = text ? strtod(text, NULL) : 0;
    return number > 0 && number < 1e15 ? number : 0;
}

static void print_closing_line(struct job *job)
{
    api_log_notes(&job->capture.connection);
    AUTO_BUFFER struct buffer more = {0};
    buffer_append_text(&more, "");
    if (header_number(job, "St-Spy-Truncated") > 0)
        buffer_printf(&more, ", %.0f truncated", header_number(job, "St-Spy-Truncated"));
    if (range_is_given(job->arguments))
        buffer_printf(&more, ", from %s to %s",
                      timestamp_format((uint64_t)header_number(job, "St-Spy-From") * NS_PER_S).text,
                      timestamp_format((uint64_t)header_number(job, "St-Spy-To") * NS_PER_S).text);
    AUTO_FREE char *total = recording_total_text(job->capture.mode, (uint64_t)header_number(job, "St-Spy-Total"));
    /* A retained profile has only the samples that are alive. Its notes count the others, and the lost. */
    AUTO_FREE char *fate = job->capture.mode == PROFILE_RETAINED
                               ? xstrdup("alive")
                               : xasprintf("taken, %.0f lost", header_number(job, "St-Spy-Lost"));
    log_info("wrote %s (%s): %s%.0f samples %s, %.0f incomplete%s", output_name(job->output), job->export.format->name,
             total, header_number(job, "St-Spy-Samples"), fate, header_number(job, "St-Spy-Incomplete"), more.data);
}

/* A failure on our side, unlike one of the daemon, gives -ECANCELED. */
static int download(struct job *job, const char *path, const struct buffer *query, struct error *error)
{
    FILE *stream;
    if (output_begin(job->output, &stream, error) < 0)
        return -ECANCELED;
    int result = capture_fetch(&job->capture, path, query, stream, error);
    if (result < 0 && result != -ECANCELED)
        return result;
    if (output_commit(job->output, error) < 0)
        return -ECANCELED;
    print_closing_line(job);
    return 0;
}

/* The file may be of any format, so the viewer gets a download of its own. */
static int download_for_viewer(struct job *job, const char *path, const struct buffer *range, struct error *error)
{
    if (!job->viewer.profile)
        return 0;
    struct export export = job->export;
    export.format = job->viewer.format;
    AUTO_BUFFER struct buffer query = {0};
    buffer_append(&query, range->data, range->size);
    export_add_to_query(&export, &query);
    int result = capture_fetch(&job->capture, path, &query, job->viewer.profile, error);
    job->can_view = result == 0;
    return result == -ECANCELED ? error_set(error, -ENOMEM, "the profile is too large to keep in memory") : result;
}

static int save_recording(void *context, const struct recording *recording, struct error *error)
{
    struct job *job = context;
    AUTO_FREE char *path = xasprintf("%s/profile", recording->path);
    AUTO_BUFFER struct buffer query = {0};
    export_add_to_query(&job->export, &query);
    int result = download(job, path, &query, error);
    if (result == 0)
        return download_for_viewer(job, path, &(struct buffer){0}, error);
    if (result != -ECANCELED || output_is_stdout(job->output) || signals_ask_to_abort())
        return result;

    /* A recording cannot be taken again, so it goes to the temporary folder, for its owner's eyes only. */
    const char *folder = getenv("TMPDIR");
    AUTO_FREE char *spare = xasprintf("%s/st-spy-%s%s", folder && *folder ? folder : "/tmp", basename(recording->path),
                                      job->export.format->endings[0]);
    output_free(job->output);
    job->output = NULL;
    umask(0077);
    if (output_new(&job->output, spare, NULL) == 0 && download(job, path, &query, NULL) == 0) {
        struct error cause = *error;
        error_set(error, result, "%s; the profile is in %s instead", cause.message, spare);
    }
    return result;
}

/* The file and the viewer are two downloads, between which a range that ends "now" would move on. */
static int pin_range(struct job *job, struct error *error)
{
    if (!job->viewer.profile || arguments_have(job->arguments, "to"))
        return 0;
    AUTO_JSON cJSON *status = NULL;
    uint64_t last_ns = 0;
    int result = api_call(&job->capture.connection, "GET", "status", NULL, &status, error)
                     ?: arguments_duration(job->arguments, "last", &last_ns, error);
    if (result < 0)
        return result;
    uint64_t now_ns = json_ns(status, "time");
    if (last_ns) {
        job->capture.query.size = job->capture.range_at;
        query_add_seconds(&job->capture.query, "from", last_ns < now_ns ? now_ns - last_ns : 0);
    }
    query_add_seconds(&job->capture.query, "to", now_ns);
    return 0;
}

static int record(struct job *job)
{
    struct error error;
    if (target_parse_required(&job->capture.target, job->arguments, &job->capture.query, &error) < 0 ||
        export_parse(&job->export, job->arguments, &error) < 0 ||
        capture_parse(&job->capture, &job->export.options, &error) < 0 ||
        viewer_parse(&job->viewer, job->arguments, &error) < 0)
        return command_misused(&error);
    bool wants_viewer = arguments_have(job->arguments, "open") || arguments_have(job->arguments, "viewer") ||
                        arguments_have(job->arguments, "port");
    if (wants_viewer && !job->export.path && !arguments_have(job->arguments, "format"))
        job->export.format = job->viewer.format;

    if ((wants_viewer && viewer_prepare(&job->viewer, &error) < 0) || prepare_output(job, &error) < 0 ||
        capture_connect(&job->capture, &error) < 0)
        return command_failed(&error);
    job->capture.needs_stdout = output_is_stdout(job->output);
    if (!range_is_given(job->arguments))
        return capture_live(&job->capture, save_recording, job);

    if (pin_range(job, &error) < 0 || download_for_viewer(job, "profile", &job->capture.query, &error) < 0)
        return command_failed(&error);
    export_add_to_query(&job->export, &job->capture.query);
    return download(job, "profile", &job->capture.query, &error) < 0 ? command_failed(&error) : EXIT_SUCCESS;
}

static int run(const struct arguments *arguments)
{
    struct job job = {.arguments = arguments, .capture.arguments = arguments};
    int status = record(&job);
    FILE *link_out = job.output && output_is_stdout(job.output) ? stderr : stdout;
    output_free(job.output);
    capture_free(&job.capture);
    struct error error;
    if (job.can_view && viewer_serve(&job.viewer, link_out, &error) < 0)
        status = command_failed(&error);
    viewer_free(&job.viewer);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "Write a profile, from now on or from history",
    .synopsis = "TARGET [OPTION]...\n       st-spyctl record [OPTION]... -- COMMAND...",
    .operands = OPERANDS_PROGRAM,
    .options = {target_options, live_options, range_options, export_options, detail_options, filter_options,
                viewer_options},
    .details =
        "Examples:\n"
        "  st-spyctl record -p 4242 -d 30 -o profile.svg\n"
        "  st-spyctl record -o profile.speedscope.json -- pharo --headless Shop.image\n"
        "  st-spyctl record --image 'Shop*' --from 03:00 --to 03:15 --by process\n"
        "  st-spyctl record -p 4242 -d 30 --mode wall --by process    (where each Process waits)\n"
        "  st-spyctl record -p 4242 -d 60 --mode retained --detail class    (what leaks, and who makes it)\n"
        "  st-spyctl record -p 4242 -d 30 --detail all -o shop.pprof    (with lines and source, for 'annotate')\n"
        "  st-spyctl record --all --last 10m --by vm -f raw -o -\n",
    .writes_profile = true,
    .run = run,
};
