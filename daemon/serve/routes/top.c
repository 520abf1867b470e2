#include "daemon/record/recordings.h"
#include "daemon/serve/live.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "daemon/serve/top_json.h"
#include "profile/summary.h"
#include "util/buffer.h"
#include "util/clock.h"

#include <errno.h>
#include <inttypes.h>

enum {
    DEFAULT_RATE_HZ = 99,
    DEFAULT_ROWS = 200,
    MAX_ROWS = 5000,
    MIN_DELAY_MS = 100,
    MAX_DELAY_SECONDS = 60,
    DEFAULT_WINDOW_SECONDS = 10,
    MAX_WINDOW_DELAYS = 600,
};

/* One request's wishes, and the top that answers them. */
struct reader {
    struct caller caller;
    struct hangup hangup;
    struct recording_options recording_options;
    struct top_options options;
    uint32_t row_limit;
    bool streams, polls;
    struct top *top;
};

static int parse_window(struct top_options *options, const struct parameters *parameters, struct error *error)
{
    const char *text = parameter_text(parameters, "window");
    if (text && strcmp(text, "all") == 0)
        return 0;
    uint64_t window_ns = DEFAULT_WINDOW_SECONDS * NS_PER_S, delay_ns = options->delay_ns;
    if (parameter_duration(parameters, "window", NS_PER_MS, MAX_WINDOW_DELAYS * delay_ns, &window_ns, error) < 0)
        return -EINVAL;
    options->window = (window_ns + delay_ns - 1) / delay_ns;
    return 0;
}

static int parse_reader(struct reader *reader, struct request *request)
{
    const struct parameters *parameters = &request->parameters;
    const char *accept = request_header(request, "Accept");
    struct error *error = &request->error;
    *reader = (struct reader){.caller = request->caller,
                              .hangup = request_hangup(request),
                              .options.delay_ns = NS_PER_S,
                              .row_limit = DEFAULT_ROWS,
                              .streams = accept && strstr(accept, "text/event-stream")};
    if (live_parse(&reader->recording_options, parameters, error) < 0 ||
        parameter_number(parameters, "limit", 1, MAX_ROWS, &reader->row_limit, error) < 0 ||
        parameter_flag(parameters, "stream", &reader->streams, error) < 0 ||
        parameter_flag(parameters, "poll", &reader->polls, error) < 0 ||
        parameter_duration(parameters, "delay", MIN_DELAY_MS * NS_PER_MS, MAX_DELAY_SECONDS * NS_PER_S,
                           &reader->options.delay_ns, error) < 0 ||
        parse_window(&reader->options, parameters, error) < 0)
        return -EINVAL;
    if (reader->streams && reader->polls)
        return error_set(error, -EINVAL, "a table is either polled or streamed; leave out poll or stream");
    reader->recording_options.in_slices = true;
    if (!parameter_text(parameters, "rate"))
        reader->recording_options.rate_hz = DEFAULT_RATE_HZ;
    if (profile_mode_counts_bytes(reader->recording_options.mode))
        return error_set(error, -ENOTSUP, "top shows time; record %s mode instead",
                         profile_mode_name(reader->recording_options.mode));
    return 0;
}

static int start_top(struct reader *reader, struct request *request, struct target *target)
{
    int result = recordings_start(request->service->recordings, &request->recording, target, &reader->recording_options,
                                  KEPT_BY_REQUEST, &request->error);
    if (result == 0)
        reader->top = top_new(request->recording, &reader->options, request->account);
    return result;
}

static int write_table(FILE *out, void *context)
{
    const struct reader *reader = context;
    top_json_write(out, reader->top, reader->row_limit, &reader->caller);
    fputc('\n', out);
    return 0;
}

/* Waits out the delay and adds its samples to the table. Returns 1 while the recording goes on, then 0. */
static int sample_for_delay(struct reader *reader, struct error *error)
{
    return hangup_wait(&reader->hangup, top_wait_ns(reader->top), error) ?: top_refresh(reader->top);
}

static int write_events(FILE *out, void *context)
{
    /* An event-stream comment goes first, so that the client and any proxy see the stream begin. */
    fputs(":\n\n", out);
    int result = 1;
    while (result > 0 && fflush(out) == 0 && (result = sample_for_delay(context, NULL)) >= 0) {
        fputs("data: ", out);
        write_table(out, context);
        fputc('\n', out);
    }
    return result < 0 ? result : 0;
}

static void free_reader(void *reader)
{
    top_unref(((struct reader *)reader)->top);
    free(reader);
}

/* Equal for the requests of one user that mean the same table. Only `limit` may differ. */
static char *sharing_key(const struct request *request, const struct target *target)
{
    struct buffer key = {0};
    buffer_printf(&key, "%" PRIu64 " %u", request->caller.pid_namespace,
                  target->kind == TARGET_LAUNCHED ? request->caller.pid : 0);
    ARRAY_FOREACH (parameter, &request->parameters.all) {
        if (strcmp(parameter->name, "limit") != 0)
            buffer_printf(&key, " %s %zu %s", parameter->name, strlen(parameter->value), parameter->value);
    }
    return buffer_take(&key);
}

static int find_or_share_top(struct reader *reader, struct request *request, struct target *target)
{
    struct recordings *recordings = request->service->recordings;
    AUTO_FREE char *key = sharing_key(request, target);
    reader->top = recordings_find_top(recordings, request->caller.uid, key);
    if (reader->top)
        return 0;
    int result =
        start_top(reader, request, target) ?: recordings_share_top(recordings, reader->top, key, &request->error);
    if (result == 0) {
        recording_unref(request->recording);
        request->recording = NULL;
    }
    /* The other request's table is as empty as this one, which goes with the request. */
    return result == -EEXIST ? 0 : result;
}

/* A shared table is sent from a copy, so that a slow client holds nobody else up. */
struct table_copy {
    char *text;
    size_t size;
    struct charge bytes;
};

static int write_copy(FILE *out, void *context)
{
    const struct table_copy *copy = context;
    fwrite(copy->text, 1, copy->size, out);
    return 0;
}

static void free_copy(void *context)
{
    struct table_copy *copy = context;
    charge_set(&copy->bytes, 0);
    free(copy->text);
    free(copy);
}

static int copy_table(struct table_copy *copy, struct reader *reader, struct error *error)
{
    if (!account_has_room(copy->bytes.account, RESOURCE_RECORDED_BYTES))
        return error_set(error, -EDQUOT, "recordings hold too much memory; run fewer at once");
    if (top_wait_ns(reader->top) == 0)
        top_refresh(reader->top);
    FILE *out = open_memstream(&copy->text, &copy->size);
    if (out)
        write_table(out, reader);
    if (!out || fclose(out) != 0)
        return error_set(error, -ENOMEM, "the daemon has no memory for the table");
    charge_set(&copy->bytes, copy->size);
    return 0;
}

static int answer_poll(struct reader *reader, struct request *request)
{
    struct table_copy *copy = xcalloc(1, sizeof *copy);
    copy->bytes = (struct charge){request->account, RESOURCE_RECORDED_BYTES, 0};
    pthread_mutex_lock(&reader->top->lock);
    int result = copy_table(copy, reader, &request->error);
    pthread_mutex_unlock(&reader->top->lock);
    if (result == 0)
        return reply_stream(request, &(struct reply_stream){"application/json", write_copy, free_copy, copy});
    free_copy(copy);
    return result;
}

int route_get_top(struct request *request)
{
    AUTO_TARGET struct target target = {0};
    struct reader *reader = xcalloc(1, sizeof *reader);
    int result = target_require(&target, &request->parameters, &request->caller, &request->error)
                     ?: parse_reader(reader, request);
    if (result == 0 && reader->polls) {
        result = find_or_share_top(reader, request, &target) ?: answer_poll(reader, request);
    } else if (result == 0 && (result = start_top(reader, request, &target)) == 0) {
        if (reader->streams)
            return reply_stream(request,
                                &(struct reply_stream){"text/event-stream", write_events, free_reader, reader});
        result = sample_for_delay(reader, &request->error);
        /* Samples that came while a slow client reads would never be shown. */
        recording_stop(request->recording, STOP_REQUEST);
        if (result >= 0)
            return reply_stream(request, &(struct reply_stream){"application/json", write_table, free_reader, reader});
    }
    free_reader(reader);
    return result;
}
