#include "daemon/record/recordings.h"
#include "daemon/record/top_counters.h"
#include "daemon/serve/live.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "daemon/serve/top_json.h"
#include "util/clock.h"

#include <errno.h>

enum {
    DEFAULT_RATE_HZ = 99,
    DEFAULT_ROWS = 200,
    MAX_ROWS = 5000,
    MIN_DELAY_MS = 100,
    MAX_DELAY_SECONDS = 60,
    DEFAULT_WINDOW_SECONDS = 10,
    MAX_WINDOW_DELAYS = 600,
};

struct top {
    struct caller caller;
    struct hangup hangup;
    enum profile_mode mode;
    uint32_t rate_hz, row_limit, window;
    uint64_t delay_ns;
    bool streams;

    struct recording *recording;
    struct top_table *table;
    struct top_counters counters;
    struct recording_progress progress; /* as of the latest slice */
    uint64_t sliced_ns;                 /* monotonic */
};

static int parse_window(struct top *top, const struct parameters *parameters, struct error *error)
{
    const char *text = parameter_text(parameters, "window");
    if (text && strcmp(text, "all") == 0)
        return 0;
    uint64_t window_ns = DEFAULT_WINDOW_SECONDS * NS_PER_S;
    if (parameter_duration(parameters, "window", NS_PER_MS, MAX_WINDOW_DELAYS * top->delay_ns, &window_ns, error) < 0)
        return -EINVAL;
    top->window = (window_ns + top->delay_ns - 1) / top->delay_ns;
    return 0;
}

static int parse_top(struct top *top, struct request *request)
{
    const struct parameters *parameters = &request->parameters;
    const char *accept = request_header(request, "Accept");
    struct error *error = &request->error;
    *top = (struct top){.caller = request->caller,
                        .hangup = request_hangup(request),
                        .rate_hz = DEFAULT_RATE_HZ,
                        .row_limit = DEFAULT_ROWS,
                        .delay_ns = NS_PER_S,
                        .streams = accept && strstr(accept, "text/event-stream")};
    if (parameter_number(parameters, "rate", 1, PROFILE_MAX_RATE_HZ, &top->rate_hz, error) < 0 ||
        parameter_number(parameters, "limit", 1, MAX_ROWS, &top->row_limit, error) < 0 ||
        parameter_flag(parameters, "stream", &top->streams, error) < 0 ||
        parameter_duration(parameters, "delay", MIN_DELAY_MS * NS_PER_MS, MAX_DELAY_SECONDS * NS_PER_S, &top->delay_ns,
                           error) < 0 ||
        parse_window(top, parameters, error) < 0)
        return -EINVAL;
    if (live_parse_mode(&top->mode, parameters, error) < 0)
        return -EINVAL;
    return top->mode == PROFILE_ALLOC ? error_set(error, -ENOTSUP, "top shows time; record alloc mode instead") : 0;
}

static void note_progress(struct top *top)
{
    ARRAY_FREE(&top->progress.vms);
    recording_progress(top->recording, &top->progress);
    top_counters_note(&top->counters, &top->progress);
    top->sliced_ns = monotonic_ns();
}

static int write_table(FILE *out, void *context)
{
    const struct top *top = context;
    top_json_write(out, &(struct top_source){top->table, &top->counters, &top->progress, top->row_limit, &top->caller});
    fputc('\n', out);
    return 0;
}

/* Waits out the delay and adds its samples to the table. Returns 1 while the recording goes on, then 0. */
static int sample_for_delay(struct top *top, struct error *error)
{
    uint64_t due_ns = top->sliced_ns + top->delay_ns, now = monotonic_ns();
    int result = hangup_wait(&top->hangup, due_ns > now ? due_ns - now : 0, error);
    if (result < 0)
        return result;
    recording_advance(top->recording);
    /* The recording's own time counts, since it may have stopped during the delay. */
    uint64_t covered_ns = top->progress.elapsed_ns;
    struct recording_slice slice = recording_take_slice(top->recording);
    note_progress(top);
    top_table_add_slice(top->table, slice.profile, later_of(top->progress.elapsed_ns, covered_ns) - covered_ns);
    recording_free_slice(&slice);
    return top->progress.stop_reason == NOT_STOPPED;
}

static int write_events(FILE *out, void *context)
{
    struct top *top = context;
    /* An event-stream comment goes first, so that the client and any proxy see the stream begin. */
    fputs(":\n\n", out);
    int result = 1;
    while (result > 0 && fflush(out) == 0 && (result = sample_for_delay(top, NULL)) >= 0) {
        fputs("data: ", out);
        write_table(out, top);
        fputc('\n', out);
    }
    return result < 0 ? result : 0;
}

static void free_top(void *context)
{
    struct top *top = context;
    recording_unref(top->recording);
    top_table_free(top->table);
    top_counters_free(&top->counters);
    ARRAY_FREE(&top->progress.vms);
    free(top);
}

int route_get_top(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct top parsed;
    int result = target_require(&target, &request->parameters, &request->caller, &request->error);
    if (result == 0)
        result = parse_top(&parsed, request);
    if (result < 0)
        return result;
    struct recording_options options = {.mode = parsed.mode, .rate_hz = parsed.rate_hz, .in_slices = true};
    result = recordings_start(request->service->recordings, &request->recording, &target, &options, KEPT_BY_REQUEST,
                              &request->error);
    if (result < 0)
        return result;

    struct top *top = xmemdup(&parsed, sizeof parsed);
    top->recording = recording_ref(request->recording);
    top->table = top_table_new(top->window, request->account);
    top->counters.window = top->window;
    note_progress(top);
    if (top->streams)
        return reply_stream(request, &(struct reply_stream){"text/event-stream", write_events, free_top, top});
    result = sample_for_delay(top, &request->error);
    /* Samples that came while a slow client reads would never be shown. */
    recording_stop(top->recording, STOP_REQUEST);
    if (result >= 0)
        return reply_stream(request, &(struct reply_stream){"application/json", write_table, free_top, top});
    free_top(top);
    return result;
}
