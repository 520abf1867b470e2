#include "client/recording.h"

#include "client/signals.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/duration.h"

#include <errno.h>
#include <sys/ioctl.h>

enum {
    POLL_MS = 200,
    BAR_WIDTH = 20,
};

/* How long a launcher that has exited may take to leave a VM in the background. */
#define BACKGROUND_PATIENCE_NS (2 * NS_PER_S)

/* By then the daemon has discarded a running recording. */
#define OUTAGE_PATIENCE_NS (60 * NS_PER_S)

static void clear_progress(const struct recording *recording)
{
    if (recording->shows_progress)
        fputs("\r\033[K", stderr);
}

/* A VM keeps its place in the list. If the recording stops with its VM, the notes of the profile say so. */
static void announce_ends(const struct recording *recording, const cJSON *state)
{
    if (!recording->announces_ends || strcmp(json_text(state, "state"), "recording") != 0)
        return;
    const cJSON *vm, *before = cJSON_GetArrayItem(json_field(recording->state, "vms"), 0);
    cJSON_ArrayForEach (vm, json_field(state, "vms")) {
        if (json_number(vm, "ended") && !json_number(before, "ended")) {
            clear_progress(recording);
            log_info("pid %.0f (%s) has ended; the recording goes on", json_number(vm, "pid"),
                     basename(json_text(vm, "image")));
        }
        before = before ? before->next : NULL;
    }
}

static int update(struct recording *recording, const char *method, const char *action, struct error *error)
{
    AUTO_FREE char *path = xasprintf("%s%s", recording->path, action);
    cJSON *state;
    uint64_t deadline_ns = monotonic_ns() + OUTAGE_PATIENCE_NS;
    int result = api_call(recording->connection, method, path, NULL, &state, error);
    for (bool has_told = false; api_may_be_back(recording->connection, result) && monotonic_ns() < deadline_ns;
         has_told = true) {
        if (!has_told) {
            clear_progress(recording);
            log_warning("%s; trying again for up to a minute", error->message);
        }
        signals_sleep(POLL_MS);
        result = api_call(recording->connection, method, path, NULL, &state, error);
    }
    if (result == 0) {
        announce_ends(recording, state);
        cJSON_Delete(recording->state);
        recording->state = state;
    }
    return result;
}

int recording_start(struct recording *recording, const struct buffer *query, struct error *error)
{
    int result = api_call(recording->connection, "POST", "recordings", query, &recording->state, error);
    if (result == 0)
        recording->path = xasprintf("recordings/%s", json_text(recording->state, "id"));
    return result;
}

void warn_if_not_sampled(const cJSON *vm)
{
    const char *status = json_text(vm, "status");
    if (strcmp(status, "sampled") != 0)
        log_warning("pid %.0f %s: %s", json_number(vm, "pid"),
                    strcmp(status, "unsupported") == 0 ? "is not sampled" : "has no Smalltalk frames",
                    json_text(vm, "reason"));
    else if (*json_text(vm, "reason"))
        log_warning("pid %.0f: %s", json_number(vm, "pid"), json_text(vm, "reason"));
}

char *recording_total_text(enum profile_mode mode, uint64_t total)
{
    if (mode == PROFILE_WALL)
        return xasprintf("%s of wall time, ", duration_format(total * NS_PER_US).text);
    return profile_mode_counts_bytes(mode)
               ? xasprintf("%s bytes %s, ", count_format(total).text, mode == PROFILE_ALLOC ? "allocated" : "retained")
               : xstrdup("");
}

size_t recording_running_vms(const cJSON *state)
{
    size_t count = 0;
    const cJSON *vm;
    cJSON_ArrayForEach (vm, json_field(state, "vms"))
        count += !json_number(vm, "ended");
    return count;
}

static void show_progress(const struct recording *recording)
{
    const cJSON *state = recording->state, *samples = json_field(state, "samples");
    double elapsed = json_number(state, "elapsed"), seconds = json_number(state, "seconds");
    AUTO_BUFFER struct buffer line = {0};
    if (seconds > 0) {
        for (int i = 0; i < BAR_WIDTH; i++)
            buffer_printf(&line, "%s%c", i ? "" : "[", i < elapsed / seconds * BAR_WIDTH ? '#' : '.');
        buffer_append_text(&line, "] ");
    }
    AUTO_FREE char *total = recording_total_text(recording->mode, json_count(state, "total"));
    buffer_printf(&line, "%s, %s%s samples", duration_format(json_ns(state, "elapsed")).text, total,
                  count_format(json_count(samples, "taken")).text);
    if (json_count(samples, "lost"))
        buffer_printf(&line, ", %s lost", count_format(json_count(samples, "lost")).text);
    size_t vm_count = recording_running_vms(state);
    if (vm_count != 1)
        buffer_printf(&line, vm_count ? ", %zu VMs" : ", waiting for a VM", vm_count);

    /* A line that wraps could not be overwritten. */
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col ? size.ws_col - 1 : 79, line.data);
}

/* A command may leave a VM in the background, which is recorded to its end, or some helper, which is not. */
static bool launch_is_over(const struct recording *recording, struct launch *launch, uint64_t *exited_ns)
{
    launch_update(launch);
    if (!launch->has_exited)
        return false;
    *exited_ns = *exited_ns ? *exited_ns : monotonic_ns();
    return !launch_has_processes(launch) ||
           (!recording_running_vms(recording->state) && monotonic_ns() - *exited_ns > BACKGROUND_PATIENCE_NS);
}

/* The daemon knows a VM's status only once it has looked at it, so this waits for the end or for a second sighting. */
static void announce_vms(struct recording *recording, size_t count)
{
    for (; recording->announced_vms < count; recording->announced_vms++) {
        const cJSON *vm = cJSON_GetArrayItem(json_field(recording->state, "vms"), (int)recording->announced_vms);
        clear_progress(recording);
        if (vm)
            warn_if_not_sampled(vm);
    }
}

int recording_follow(struct recording *recording, struct launch *launch, struct error *error)
{
    int result = 0;
    uint64_t exited_ns = 0;
    while (result == 0 && strcmp(json_text(recording->state, "state"), "recording") == 0) {
        size_t seen_vms = cJSON_GetArraySize(json_field(recording->state, "vms"));
        if (signals_ask_to_stop() || launch_is_over(recording, launch, &exited_ns)) {
            result = update(recording, "POST", "/stop", error);
            break;
        }
        if (recording->shows_progress)
            show_progress(recording);
        signals_sleep(POLL_MS);
        result = update(recording, "GET", "", error);
        announce_vms(recording, seen_vms);
    }
    clear_progress(recording);
    announce_vms(recording, cJSON_GetArraySize(json_field(recording->state, "vms")));
    if (result == -ENOENT)
        error_set(error, result,
                  "the daemon no longer has the recording: it was restarted, or st-spyctl was suspended for long");
    if ((result == -ENOENT || result == -ECONNREFUSED) && !recording->connection->private_daemon.pid)
        log_warning(
            "the recording is lost; if the daemon keeps history, 'record --from %.0f' has that time's CPU samples",
            json_number(recording->state, "started"));
    return result;
}

void recording_free(struct recording *recording)
{
    if (recording->path)
        api_call(recording->connection, "DELETE", recording->path, NULL, NULL, NULL);
    free(recording->path);
    cJSON_Delete(recording->state);
}
