#include "client/capture.h"

#include "client/command.h"
#include "client/detail_option.h"
#include "client/query.h"
#include "client/signals.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/duration.h"

#include <errno.h>

#define FAULT_PATIENCE_NS (60 * NS_PER_S)

static int parse_mode(struct capture *capture, struct error *error)
{
    const struct arguments *arguments = capture->arguments;
    const char *mode = arguments_value(arguments, "mode");
    if (arguments_have(arguments, "idle") && mode && strcmp(mode, "wall") != 0)
        return error_set(error, -EINVAL, "--idle means --mode wall, so it does not go with --mode %.20s", mode);
    if (mode && profile_mode_named(mode) == PROFILE_MODE_COUNT)
        return error_set(error, -EINVAL, "there is no mode '%.20s'; the modes are cpu, wall, alloc and retained", mode);
    mode = arguments_have(arguments, "idle") ? "wall" : mode;
    capture->mode = mode ? profile_mode_named(mode) : PROFILE_CPU;
    query_add(&capture->query, "mode", mode);
    return 0;
}

static int parse_when(struct capture *capture, const struct format_options *options, struct error *error)
{
    static const char *const live_only[] = {"duration", "rate", "subprocesses"};
    const struct arguments *arguments = capture->arguments;
    if (range_is_given(arguments)) {
        if (capture->target.command)
            return error_set(error, -EINVAL, "a command that is yet to run has no history");
        for (size_t i = 0; i < COUNT_OF(live_only); i++) {
            if (arguments_have(arguments, live_only[i]))
                return error_set(error, -EINVAL, "--%s does not apply to history (--last, --from)", live_only[i]);
        }
        capture->range_at = capture->query.size;
        return range_parse(arguments, &capture->query, error);
    }

    const char *duration = arguments_value(arguments, "duration");
    uint64_t ns = 0;
    uint32_t rate = 0;
    if ((duration && strcmp(duration, "unlimited") != 0 && arguments_duration(arguments, "duration", &ns, error) < 0) ||
        arguments_rate(arguments, &rate, error) < 0)
        return -EINVAL;
    if (ns)
        query_add_seconds(&capture->query, "seconds", ns);
    if (rate)
        query_add_number(&capture->query, "rate", rate);
    if (capture->target.command)
        query_add(&capture->query, "launched", "1");
    detail_add_to_query(options->details, &capture->query);
    /* The other keys only split what was recorded anyway. */
    if (capture->mode == PROFILE_WALL && group_keys_have(&options->by, GROUP_PROCESS))
        query_add(&capture->query, "by", "process");
    return 0;
}

static int fit_details_to_mode(const struct capture *capture, struct format_options *options, struct error *error)
{
    if (profile_mode_counts_bytes(capture->mode))
        return 0;
    if (details_lacking(options->details, DETAIL_ALL))
        return error_set(error, -EINVAL, CLASS_NEEDS_OBJECTS);
    options->details &= DETAIL_ALL;
    return 0;
}

int capture_parse(struct capture *capture, struct format_options *options, struct error *error)
{
    return parse_mode(capture, error) ?: fit_details_to_mode(capture, options, error) ?: parse_when(capture, options, error);
}

int capture_connect(struct capture *capture, struct error *error)
{
    return connection_open(&capture->connection, capture->arguments,
                           range_is_given(capture->arguments) ? RESIDENT_DAEMON : ANY_DAEMON, error);
}

/* A recording cannot be taken again, so its download waits for as long as the daemon has too many, and outlasts a short
 * fault of the daemon. */
int capture_fetch(struct capture *capture, const char *path, const struct buffer *query, FILE *out, struct error *error)
{
    uint64_t deadline_ns = monotonic_ns() + FAULT_PATIENCE_NS;
    for (bool has_told = false;; has_told = true) {
        int result = api_download(&capture->connection, path, query, out, error);
        /* After any other loss of the connection, a part of the profile may have been written. */
        bool is_fault = result == -EAGAIN || (result == -ECONNREFUSED && api_may_be_back(&capture->connection, result));
        bool may_pass = result == -EDQUOT || (is_fault && monotonic_ns() < deadline_ns);
        if (!may_pass || range_is_given(capture->arguments))
            return result;
        if (!has_told && result == -EDQUOT)
            log_info("waiting for other downloads and queries to end, since the daemon runs only a few at once");
        else if (!has_told)
            log_info("%s; trying again for up to a minute", error->message);
        signals_sleep(500);
    }
}

static void announce(const struct capture *capture, const cJSON *state)
{
    const cJSON *vms = json_field(state, "vms"), *vm = cJSON_GetArrayItem(vms, 0);
    int count = cJSON_GetArraySize(vms);
    AUTO_FREE char *subject = capture->target.command ? xstrdup(capture->target.command[0])
                              : count == 1
                                  ? xasprintf("pid %.0f (%s)", json_number(vm, "pid"), basename(json_text(vm, "image")))
                              : count == 0 ? xstrdup("the VMs that start from now on")
                                           : xasprintf("%d VMs", count);
    if (capture->target.pid && count > 0 && json_number(vm, "pid") != capture->target.pid &&
        !arguments_have(capture->arguments, "subprocesses"))
        log_info("pid %u stands for the VM%s below it", capture->target.pid, count == 1 ? "" : "s");
    /* Allocations are sampled by bytes, and so have no rate. */
    AUTO_FREE char *what =
        profile_mode_counts_bytes(capture->mode)
            ? xasprintf("the %sallocations of %s", capture->mode == PROFILE_RETAINED ? "surviving " : "", subject)
            : xasprintf("%s%s at %.0f Hz", capture->mode == PROFILE_WALL ? "the wall time of " : "", subject,
                        json_number(state, "rate"));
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

static void explain_ending(struct capture *capture, const cJSON *state)
{
    static const char *const why_none[] = {
        [PROFILE_CPU] = ": a VM that is idle or blocked uses no CPU; 'st-spyctl dump' shows where it waits",
        [PROFILE_WALL] = "",
        [PROFILE_ALLOC] = ": the VM allocated too little; record for longer",
        [PROFILE_RETAINED] = ": unless a note says that its objects cannot be followed, the VM allocated too little",
    };
    const char *reason = json_text(state, "stop_reason");
    if (strcmp(reason, "limit") == 0)
        log_warning("the recording stopped at the daemon's limit of time or memory; it lasts longer with a lower "
                    "--rate, or with fewer recordings beside it");
    if (strcmp(reason, "target_ended") == 0)
        log_info("the VM has ended");
    bool has_vms = cJSON_GetArraySize(json_field(state, "vms")) > 0;
    bool is_unsure =
        !(capture->target.command && has_vms) && target_warn_of_missing(&capture->target, &capture->connection);
    if (!has_vms)
        log_warning("%s, so the profile is empty", is_unsure                 ? "no VM was found"
                                                   : capture->target.command ? "the command started no OpenSmalltalk VM"
                                                                             : "no VM matched");
    else if (!json_count(json_field(state, "samples"), "taken"))
        log_warning("no sample was taken%s", !samples_any_vm(state)         ? ""
                                             : recording_running_vms(state) ? why_none[capture->mode]
                                                                            : " before the VM ended");
}

static enum launch_output launch_output_for(const struct capture *capture)
{
    if (arguments_have(capture->arguments, "capture"))
        return LAUNCH_CAPTURED;
    return capture->needs_stdout ? LAUNCH_TO_STDERR : LAUNCH_SHARED;
}

int capture_live(struct capture *capture, int (*collect)(void *context, const struct recording *, struct error *),
                 void *context)
{
    char **command = capture->target.command;
    struct error error;
    struct launch launch = {0};
    struct recording recording = {
        .connection = &capture->connection,
        .mode = capture->mode,
        .announces_ends = !command && !capture->target.pid && !capture->target.vm_id,
        /* It would garble what a launched command prints. */
        .shows_progress = isatty(STDERR_FILENO) && !arguments_have(capture->arguments, "hideprogress") &&
                          (!command || arguments_have(capture->arguments, "capture")),
    };
    int result = command ? connection_require_local(&capture->connection, &error) : 0;
    if (result == 0)
        result = recording_start(&recording, &capture->query, &error);
    if (result == 0) {
        signals_protect_work();
        announce(capture, recording.state);
    }
    if (result == 0 && command)
        result =
            launch_start(&launch, command, launch_output_for(capture), capture->connection.private_daemon.pid, &error);
    if (result == 0)
        result = recording_follow(&recording, &launch, &error);

    bool is_time_up = strcmp(json_text(recording.state, "stop_reason"), "duration") == 0;
    launch_update(&launch);
    if (result == 0) {
        explain_ending(capture, recording.state);
        result = collect(context, &recording, &error);
    }
    recording_free(&recording);
    int status = result < 0 ? command_failed(&error) : EXIT_SUCCESS;
    int command_status = launch_finish(&launch, is_time_up);
    return command_status ? command_status : status;
}

void capture_free(struct capture *capture)
{
    connection_close(&capture->connection);
    buffer_free(&capture->query);
}
