#include "client/command.h"
#include "client/export.h"
#include "client/output.h"
#include "client/query.h"
#include "client/recording.h"
#include "client/signals.h"
#include "client/target.h"
#include "client/viewer.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/timestamp.h"

#include <errno.h>
#include <sys/stat.h>

#define FAULT_PATIENCE_NS (60 * NS_PER_S)

static const struct option_spec live_options[] = {
    {"duration", 'd', "DURATION", "from now: 30, 90s, 5m (default: until Ctrl-C or the VM's exit)"},
    {"rate", 'r', "HZ", "samples a second, up to 10000 (default: 997)"},
    {"mode", 0, "MODE", "what to measure (default: cpu)"},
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
    struct target target;
    struct export export;
    enum profile_mode mode;
    struct buffer query;
    size_t range_at; /* where in `query` the range begins, which is its last part */
    struct output *output;
    struct connection connection;
    struct viewer viewer; /* with --open */
    bool can_view;
};

static int parse_mode(struct job *job, struct error *error)
{
    const struct arguments *arguments = job->arguments;
    const char *mode = arguments_value(arguments, "mode");
    if (arguments_have(arguments, "idle") && mode && strcmp(mode, "wall") != 0)
        return error_set(error, -EINVAL, "--idle means --mode wall, so it does not go with --mode %.20s", mode);
    if (mode && strcmp(mode, "cpu") != 0 && strcmp(mode, "wall") != 0 && strcmp(mode, "alloc") != 0)
        return error_set(error, -EINVAL, "there is no mode '%.20s'; the modes are cpu, wall and alloc", mode);
    mode = arguments_have(arguments, "idle") ? "wall" : mode;
    job->mode = !mode || strcmp(mode, "cpu") == 0 ? PROFILE_CPU
                : strcmp(mode, "wall") == 0       ? PROFILE_WALL
                                                  : PROFILE_ALLOC;
    query_add(&job->query, "mode", mode);
    return 0;
}

static int parse_when(struct job *job, struct error *error)
{
    static const char *const live_only[] = {"duration", "rate", "subprocesses"};
    const struct arguments *arguments = job->arguments;
    if (range_is_given(arguments)) {
        if (job->target.command)
            return error_set(error, -EINVAL, "a command that is yet to run has no history");
        for (size_t i = 0; i < COUNT_OF(live_only); i++) {
            if (arguments_have(arguments, live_only[i]))
                return error_set(error, -EINVAL, "--%s does not apply to history (--last, --from)", live_only[i]);
        }
        job->range_at = job->query.size;
        return range_parse(arguments, &job->query, error);
    }

    const char *duration = arguments_value(arguments, "duration");
    uint64_t ns = 0;
    uint32_t rate = 0;
    if ((duration && strcmp(duration, "unlimited") != 0 && arguments_duration(arguments, "duration", &ns, error) < 0) ||
        arguments_rate(arguments, &rate, error) < 0)
        return -EINVAL;
    if (ns)
        query_add_seconds(&job->query, "seconds", ns);
    if (rate)
        query_add_number(&job->query, "rate", rate);
    if (job->target.command)
        query_add(&job->query, "launched", "1");
    /* The other keys only split what was recorded anyway. */
    if (job->mode == PROFILE_WALL && group_keys_have(&job->export.options.by, GROUP_PROCESS))
        query_add(&job->query, "by", "process");
    return 0;
}

static int prepare_output(struct job *job, struct error *error)
{
    static const char *const subjects[] = {"pid", "vm", "image"};
    const char *subject = job->target.command ? job->target.command[0] : "";
    for (size_t i = 0; i < COUNT_OF(subjects); i++) {
        if (arguments_have(job->arguments, subjects[i]))
            subject = arguments_value(job->arguments, subjects[i]);
    }
    AUTO_FREE char *path = job->export.path ? xstrdup(job->export.path) : export_default_path(&job->export, subject);
    return output_new(&job->output, path, error);
}

static double header_number(struct job *job, const char *name)
{
    const char *text = api_header(&job->connection, name, 0);
    double number = text ? strtod(text, NULL) : 0;
    return number > 0 && number < 1e15 ? number : 0;
}

static void print_closing_line(struct job *job)
{
    const char *note;
    for (size_t i = 0; (note = api_header(&job->connection, "St-Spy-Note", i)); i++)
        log_info("note: %s", note);
    AUTO_BUFFER struct buffer more = {0};
    buffer_append_text(&more, "");
    if (header_number(job, "St-Spy-Truncated") > 0)
        buffer_printf(&more, ", %.0f truncated", header_number(job, "St-Spy-Truncated"));
    if (range_is_given(job->arguments))
        buffer_printf(&more, ", from %s to %s",
                      timestamp_format((uint64_t)header_number(job, "St-Spy-From") * NS_PER_S).text,
                      timestamp_format((uint64_t)header_number(job, "St-Spy-To") * NS_PER_S).text);
    AUTO_FREE char *total = recording_total_text(job->mode, (uint64_t)header_number(job, "St-Spy-Total"));
    log_info("wrote %s (%s): %s%.0f samples taken, %.0f lost, %.0f incomplete%s", output_name(job->output),
             job->export.format->name, total, header_number(job, "St-Spy-Samples"), header_number(job, "St-Spy-Lost"),
             header_number(job, "St-Spy-Incomplete"), more.data);
}

/* A recording cannot be taken again, so its download waits for as long as the daemon has too many, and outlasts a short
 * fault of the daemon. */
static int fetch(struct job *job, const char *path, const struct buffer *query, FILE *out, struct error *error)
{
    uint64_t deadline_ns = monotonic_ns() + FAULT_PATIENCE_NS;
    for (bool has_told = false;; has_told = true) {
        int result = api_download(&job->connection, path, query, out, error);
        /* After any other loss of the connection, a part of the profile may have been written. */
        bool is_fault = result == -EAGAIN || (result == -ECONNREFUSED && api_may_be_back(&job->connection, result));
        bool may_pass = result == -EDQUOT || (is_fault && monotonic_ns() < deadline_ns);
        if (!may_pass || range_is_given(job->arguments))
            return result;
        if (!has_told && result == -EDQUOT)
            log_info("waiting for other downloads and queries to end, since the daemon runs only a few at once");
        else if (!has_told)
            log_info("%s; trying again for up to a minute", error->message);
        signals_sleep(500);
    }
}

/* A failure on our side, unlike one of the daemon, gives -ECANCELED. */
static int download(struct job *job, const char *path, const struct buffer *query, struct error *error)
{
    FILE *stream;
    if (output_begin(job->output, &stream, error) < 0)
        return -ECANCELED;
    int result = fetch(job, path, query, stream, error);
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
    int result = fetch(job, path, &query, job->viewer.profile, error);
    job->can_view = result == 0;
    return result == -ECANCELED ? error_set(error, -ENOMEM, "the profile is too large to keep in memory") : result;
}

static int save_recording(struct job *job, const struct recording *recording, struct error *error)
{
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

static void announce(const struct job *job, const cJSON *state)
{
    const cJSON *vms = json_field(state, "vms"), *vm = cJSON_GetArrayItem(vms, 0);
    int count = cJSON_GetArraySize(vms);
    AUTO_FREE char *subject = job->target.command ? xstrdup(job->target.command[0])
                              : count == 1
                                  ? xasprintf("pid %.0f (%s)", json_number(vm, "pid"), basename(json_text(vm, "image")))
                              : count == 0 ? xstrdup("the VMs that start from now on")
                                           : xasprintf("%d VMs", count);
    if (job->target.pid && count > 0 && json_number(vm, "pid") != job->target.pid &&
        !arguments_have(job->arguments, "subprocesses"))
        log_info("pid %u stands for the VM%s below it", job->target.pid, count == 1 ? "" : "s");
    /* Allocations are sampled by bytes, and so have no rate. */
    AUTO_FREE char *what = job->mode == PROFILE_ALLOC
                               ? xasprintf("the allocations of %s", subject)
                               : xasprintf("%s%s at %.0f Hz", job->mode == PROFILE_WALL ? "the wall time of " : "",
                                           subject, json_number(state, "rate"));
    if (json_number(state, "seconds") > 0)
        log_info("recording %s for %s", what, duration_format(json_ns(state, "seconds")).text);
    else
        log_info("recording %s; Ctrl-C stops and writes the profile", what);
}

static bool samples_any_vm(const cJSON *state)
{
    const cJSON *vm;
    cJSON_ArrayForEach (vm, json_field(state, "vms")) {
        if (strcmp(json_text(vm, "status"), "unsupported") != 0)
            return true;
    }
    return false;
}

static void explain_ending(struct job *job, const cJSON *state)
{
    static const char *const why_none[] = {
        [PROFILE_CPU] = ": a VM that is idle or blocked uses no CPU; 'st-spyctl dump' shows where it waits",
        [PROFILE_WALL] = "",
        [PROFILE_ALLOC] = ": the VM allocated too little; record for longer",
    };
    const char *reason = json_text(state, "stop_reason");
    if (strcmp(reason, "limit") == 0)
        log_warning("the recording stopped at the daemon's limit of time or memory; it lasts longer with a lower "
                    "--rate, or with fewer recordings beside it");
    if (strcmp(reason, "target_ended") == 0)
        log_info("the VM has ended");
    bool has_vms = cJSON_GetArraySize(json_field(state, "vms")) > 0;
    bool is_unsure = !(job->target.command && has_vms) && target_warn_of_missing(&job->target, &job->connection);
    if (!has_vms)
        log_warning("%s, so the profile is empty", is_unsure             ? "no VM was found"
                                                   : job->target.command ? "the command started no OpenSmalltalk VM"
                                                                         : "no VM matched");
    else if (!json_count(json_field(state, "samples"), "taken"))
        log_warning("no sample was taken%s", !samples_any_vm(state)         ? ""
                                             : recording_running_vms(state) ? why_none[job->mode]
                                                                            : " before the VM ended");
}

static enum launch_output launch_output_for(const struct job *job)
{
    if (arguments_have(job->arguments, "capture"))
        return LAUNCH_CAPTURED;
    return output_is_stdout(job->output) ? LAUNCH_TO_STDERR : LAUNCH_SHARED;
}

static int record_live(struct job *job)
{
    char **command = job->target.command;
    struct error error;
    struct launch launch = {0};
    struct recording recording = {
        .connection = &job->connection,
        .mode = job->mode,
        .announces_ends = !command && !job->target.pid && !job->target.vm_id,
        /* It would garble what a launched command prints. */
        .shows_progress = isatty(STDERR_FILENO) && !arguments_have(job->arguments, "hideprogress") &&
                          (!command || arguments_have(job->arguments, "capture")),
    };
    int result = command ? connection_require_local(&job->connection, &error) : 0;
    if (result == 0)
        result = recording_start(&recording, &job->query, &error);
    if (result == 0) {
        signals_protect_work();
        announce(job, recording.state);
    }
    if (result == 0 && command)
        result = launch_start(&launch, command, launch_output_for(job), job->connection.private_daemon.pid, &error);
    if (result == 0)
        result = recording_follow(&recording, &launch, &error);

    bool is_time_up = strcmp(json_text(recording.state, "stop_reason"), "duration") == 0;
    launch_update(&launch);
    if (result == 0) {
        explain_ending(job, recording.state);
        result = save_recording(job, &recording, &error);
    }
    recording_free(&recording);
    int status = result < 0 ? command_failed(&error) : EXIT_SUCCESS;
    int command_status = launch_finish(&launch, is_time_up);
    return command_status ? command_status : status;
}

/* The file and the viewer are two downloads, between which a range that ends "now" would move on. */
static int pin_range(struct job *job, struct error *error)
{
    if (!job->viewer.profile || arguments_have(job->arguments, "to"))
        return 0;
    AUTO_JSON cJSON *status = NULL;
    uint64_t last_ns = 0;
    int result = api_call(&job->connection, "GET", "status", NULL, &status, error)
                     ?: arguments_duration(job->arguments, "last", &last_ns, error);
    if (result < 0)
        return result;
    uint64_t now_ns = json_ns(status, "time");
    if (last_ns) {
        job->query.size = job->range_at;
        query_add_seconds(&job->query, "from", last_ns < now_ns ? now_ns - last_ns : 0);
    }
    query_add_seconds(&job->query, "to", now_ns);
    return 0;
}

static int record(struct job *job)
{
    struct error error;
    if (target_parse_required(&job->target, job->arguments, &job->query, &error) < 0 ||
        export_parse(&job->export, job->arguments, &error) < 0 || parse_mode(job, &error) < 0 ||
        parse_when(job, &error) < 0 || viewer_parse(&job->viewer, job->arguments, &error) < 0)
        return command_misused(&error);
    bool wants_viewer = arguments_have(job->arguments, "open") || arguments_have(job->arguments, "viewer") ||
                        arguments_have(job->arguments, "port");
    if (wants_viewer && !job->export.path && !arguments_have(job->arguments, "format"))
        job->export.format = job->viewer.format;

    bool is_history = range_is_given(job->arguments);
    if ((wants_viewer && viewer_prepare(&job->viewer, &error) < 0) || prepare_output(job, &error) < 0 ||
        connection_open(&job->connection, job->arguments, is_history ? RESIDENT_DAEMON : ANY_DAEMON, &error) < 0)
        return command_failed(&error);
    if (!is_history)
        return record_live(job);

    if (pin_range(job, &error) < 0 || download_for_viewer(job, "profile", &job->query, &error) < 0)
        return command_failed(&error);
    export_add_to_query(&job->export, &job->query);
    return download(job, "profile", &job->query, &error) < 0 ? command_failed(&error) : EXIT_SUCCESS;
}

static int run(const struct arguments *arguments)
{
    struct job job = {.arguments = arguments};
    int status = record(&job);
    FILE *link_out = job.output && output_is_stdout(job.output) ? stderr : stdout;
    output_free(job.output);
    connection_close(&job.connection);
    struct error error;
    if (job.can_view && viewer_serve(&job.viewer, link_out, &error) < 0)
        status = command_failed(&error);
    viewer_free(&job.viewer);
    buffer_free(&job.query);
    return status;
}

const struct command record_command = {
    .name = "record",
    .summary = "Write a profile, from now on or from history",
    .synopsis = "TARGET [OPTION]...\n       st-spyctl record [OPTION]... -- COMMAND...",
    .operands = OPERANDS_PROGRAM,
    .options = {target_options, live_options, range_options, export_options, filter_options, viewer_options},
    .details = "Examples:\n"
               "  st-spyctl record -p 4242 -d 30 -o profile.svg\n"
               "  st-spyctl record -o profile.speedscope.json -- pharo --headless Shop.image\n"
               "  st-spyctl record --image 'Shop*' --from 03:00 --to 03:15 --by process\n"
               "  st-spyctl record -p 4242 -d 30 --mode wall --by process    (where each Process waits)\n"
               "  st-spyctl record --all --last 10m --by vm -f raw -o -\n",
    .writes_profile = true,
    .run = run,
};
