#include "client/api.h"

#include "client/signals.h"
#include "util/clock.h"

#include <errno.h>

enum {
    LARGEST_JSON = 512 << 20,
    CONNECT_PATIENCE_S = 10,
    LATE_AFTER_S = 10,
    SILENCE_PATIENCE_S = 180,
    POLL_MS = 100,
};

struct api_stream {
    struct connection *connection;
    FILE *out; /* NULL keeps the reply in `body` */
    struct buffer body;
    struct curl_slist *headers;
    char curl_message[CURL_ERROR_SIZE];
    bool is_done;
    CURLcode code;
};

static long status_of(const struct api_stream *stream)
{
    long status = 0;
    curl_easy_getinfo(stream->connection->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static bool is_success(long status)
{
    return status >= 200 && status < 300;
}

static size_t on_data(char *data, size_t one __attribute__((unused)), size_t size, void *context)
{
    struct api_stream *stream = context;
    if (stream->out && is_success(status_of(stream)))
        return fwrite(data, 1, size, stream->out);
    if (stream->body.size + size > LARGEST_JSON)
        return 0;
    buffer_append(&stream->body, data, size);
    return size;
}

static struct api_stream *begin(struct connection *connection, const char *method, const char *path,
                                const struct buffer *query, FILE *out)
{
    struct api_stream *stream = xcalloc(1, sizeof *stream);
    stream->connection = connection;
    stream->out = out;
    if (connection->token) {
        AUTO_FREE char *header = xasprintf("Authorization: Bearer %s", connection->token);
        stream->headers = curl_slist_append(NULL, header);
    }
    bool has_query = query && query->size > 0;
    AUTO_FREE char *url =
        xasprintf("%s/api/v1/%s%s%s", connection->url, path, has_query ? "?" : "", has_query ? query->data : "");

    CURL *curl = connection->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
    if (strcmp(method, "POST") == 0)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, "");
    else
        curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, stream->headers);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "st-spyctl/" ST_SPY_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_PATIENCE_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, connection->patience_s ?: SILENCE_PATIENCE_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, stream->curl_message);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, stream);
    curl_multi_add_handle(connection->multi, curl);
    return stream;
}

struct api_stream *api_stream_open(struct connection *connection, const char *path, const struct buffer *query)
{
    return begin(connection, "GET", path, query, NULL);
}

void api_stream_close(struct api_stream *stream)
{
    if (!stream)
        return;
    curl_multi_remove_handle(stream->connection->multi, stream->connection->curl);
    curl_easy_setopt(stream->connection->curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(stream->connection->curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(stream->headers);
    buffer_free(&stream->body);
    free(stream);
}

static void advance(struct api_stream *stream, int wake_fd)
{
    CURLM *multi = stream->connection->multi;
    struct curl_waitfd wake = {.fd = wake_fd, .events = CURL_WAIT_POLLIN};
    int count;
    curl_multi_poll(multi, &wake, wake_fd >= 0, POLL_MS, NULL);
    if (curl_multi_perform(multi, &count) != CURLM_OK) {
        stream->is_done = true;
        stream->code = CURLE_FAILED_INIT;
    }
    const CURLMsg *message = curl_multi_info_read(multi, &count);
    if (message && message->msg == CURLMSG_DONE) {
        stream->is_done = true;
        stream->code = message->data.result;
    }
}

static int explain_refusal(const struct api_stream *stream, long status, struct error *error)
{
    AUTO_JSON cJSON *reply = json_parse_clean(stream->body.data);
    int code = status == 404   ? -ENOENT
               : status == 422 ? -ENOEXEC
               : status == 429 ? -EDQUOT
               : status == 503 ? -EAGAIN
                               : -EREMOTEIO;
    if (*json_text(reply, "error"))
        return error_set(error, code, "%s", json_text(reply, "error"));
    return error_set(error, -EPROTO, "%s answers with HTTP status %ld; is it an st-spyd?", stream->connection->name,
                     status);
}

static int outcome(const struct api_stream *stream, struct error *error)
{
    const char *name = stream->connection->name;
    const char *cause = *stream->curl_message ? stream->curl_message : curl_easy_strerror(stream->code);
    switch (stream->code) {
    case CURLE_OK:
        return is_success(status_of(stream)) ? 0 : explain_refusal(stream, status_of(stream), error);
    case CURLE_WRITE_ERROR:
        return stream->out ? -ECANCELED : error_set(error, -EFBIG, "the reply of %s is too large", name);
    case CURLE_PEER_FAILED_VERIFICATION:
        return error_set(error, -EACCES, "cannot trust %s: %s; name its certificate or its CA's with --ca-file", name,
                         cause);
    case CURLE_PARTIAL_FILE:
        return error_set(error, -EIO, "no whole answer from %s: it stopped, or the connection broke", name);
    case CURLE_COULDNT_CONNECT:
        return error_set(error, -ECONNREFUSED, "cannot connect to %s; is st-spyd running there?", name);
    default:
        return error_set(error, -EIO, "no whole answer from %s: %s", name, cause);
    }
}

static int finish(struct api_stream *stream, struct error *error)
{
    uint64_t late_ns = stream->connection->expects_delay ? UINT64_MAX : monotonic_ns() + LATE_AFTER_S * NS_PER_S;
    while (!stream->is_done) {
        if (monotonic_ns() > late_ns && !status_of(stream)) {
            log_warning("no answer from %s yet; still waiting", stream->connection->name);
            late_ns = UINT64_MAX;
        }
        if (signals_ask_to_abort())
            return error_set(error, -EINTR, "interrupted");
        advance(stream, -1);
    }
    return outcome(stream, error);
}

static int parse(const struct api_stream *stream, const char *text, cJSON **json, struct error *error)
{
    *json = json_parse_clean(text);
    return *json ? 0
                 : error_set(error, -EPROTO, "%s does not answer in JSON; is it an st-spyd?", stream->connection->name);
}

int api_call(struct connection *connection, const char *method, const char *path, const struct buffer *query,
             cJSON **reply, struct error *error)
{
    struct api_stream *stream = begin(connection, method, path, query, NULL);
    int result = finish(stream, error);
    if (result == 0 && reply)
        result = parse(stream, stream->body.data, reply, error);
    api_stream_close(stream);
    return result;
}

int api_download(struct connection *connection, const char *path, const struct buffer *query, FILE *out,
                 struct error *error)
{
    struct api_stream *stream = begin(connection, "GET", path, query, out);
    int result = finish(stream, error);
    api_stream_close(stream);
    return result;
}

bool api_may_be_back(const struct connection *connection, int result)
{
    return result == -EIO || result == -EPROTO || (result == -ECONNREFUSED && !connection->socket_path);
}

const char *api_header(struct connection *connection, const char *name, size_t index)
{
    struct curl_header *header;
    return curl_easy_header(connection->curl, name, index, CURLH_HEADER, -1, &header) == CURLHE_OK ? header->value
                                                                                                   : NULL;
}

void api_log_notes(struct connection *connection)
{
    const char *note;
    for (size_t i = 0; (note = api_header(connection, "St-Spy-Note", i)); i++)
        log_info("note: %s", note);
}

/* Drops whole lines up to and with the first that holds data. */
static int take_event(struct api_stream *stream, cJSON **event, struct error *error)
{
    struct buffer *body = &stream->body;
    *event = NULL;
    for (char *end; !*event && body->size > 0 && (end = memchr(body->data, '\n', body->size));) {
        *end++ = '\0';
        if (strncmp(body->data, "data:", strlen("data:")) == 0 &&
            parse(stream, body->data + strlen("data:"), event, error) < 0)
            return -EPROTO;
        body->size -= end - body->data;
        memmove(body->data, end, body->size + 1);
    }
    return *event != NULL;
}

int api_stream_next(struct api_stream *stream, int wake_fd, cJSON **event, struct error *error)
{
    int result = is_success(status_of(stream)) ? take_event(stream, event, error) : 0;
    if (result != 0)
        return result;
    if (!stream->is_done) {
        advance(stream, wake_fd);
        return 0;
    }
    result = outcome(stream, error);
    return result < 0 ? result : error_set(error, -EPIPE, "%s stopped sending", stream->connection->name);
}
