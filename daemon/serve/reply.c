#include "daemon/serve/reply.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <pthread.h>
#include <stdarg.h>

enum {
    STREAM_BLOCK_SIZE = 64 * 1024,
};

static int set_response(struct request *request, unsigned status, const char *type, struct MHD_Response *response)
{
    if (!response)
        return error_set(&request->error, -ENOMEM, "the daemon is out of memory");
    request->status = status;
    request->response = response;
    if (type)
        reply_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, "%s", type);
    return 0;
}

void reply_header(struct request *request, const char *name, const char *format, ...)
{
    char value[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    if (request->response)
        MHD_add_response_header(request->response, name, value);
}

int reply_text(struct request *request, unsigned status, const char *content_type, char *text)
{
    return set_response(request, status, content_type,
                        MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE));
}

int reply_json(struct request *request, unsigned status, cJSON *json)
{
    AUTO_FREE char *text = cJSON_PrintUnformatted(json);
    cJSON_Delete(json);
    if (!text)
        return set_response(request, status, NULL, NULL);
    return reply_text(request, status, "application/json", xasprintf("%s\n", text));
}

int reply_file(struct request *request, const char *content_type, int fd, uint64_t size)
{
    return set_response(request, MHD_HTTP_OK, content_type, MHD_create_response_from_fd64(size, fd));
}

int reply_no_content(struct request *request)
{
    return reply_text(request, MHD_HTTP_NO_CONTENT, NULL, xstrdup(""));
}

static unsigned status_of(int code)
{
    switch (-code) {
    case EINVAL:
    case ERANGE:
        return MHD_HTTP_BAD_REQUEST;
    case EKEYREJECTED:
        return MHD_HTTP_UNAUTHORIZED;
    case EPERM:
        return MHD_HTTP_FORBIDDEN;
    case ENOENT:
    case ESRCH:
        return MHD_HTTP_NOT_FOUND;
    case EBADRQC:
        return MHD_HTTP_METHOD_NOT_ALLOWED;
    case EBUSY:
        return MHD_HTTP_CONFLICT;
    case E2BIG:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case ENOTSUP:
        return MHD_HTTP_UNPROCESSABLE_CONTENT;
    case EDQUOT:
        return MHD_HTTP_TOO_MANY_REQUESTS;
    default:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    }
}

void reply_error(struct request *request, int code)
{
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "error", *request->error.message ? request->error.message : strerror(-code));
    reply_json(request, status_of(code), json);
    if (request->status == MHD_HTTP_UNAUTHORIZED)
        reply_header(request, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (request->status == MHD_HTTP_TOO_MANY_REQUESTS)
        reply_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
}

/* A stream's `write` pushes bytes while libmicrohttpd pulls them, so a pipe and a thread stand between the two. */
struct pump {
    struct reply_stream stream;
    FILE *out;
    int in_fd;
    pthread_t thread;
    bool is_started;
    _Atomic int result;
};

static void *run_writer(void *context)
{
    struct pump *pump = context;
    int result = pump->stream.write(pump->out, pump->stream.context);
    pump->result = fflush(pump->out) == 0 ? result : -EIO;
    fclose(pump->out);
    return NULL;
}

static ssize_t read_pump(void *context, uint64_t position __attribute__((unused)), char *block, size_t size)
{
    struct pump *pump = context;
    if (!pump->is_started) {
        if (pthread_create(&pump->thread, NULL, run_writer, pump) != 0)
            return MHD_CONTENT_READER_END_WITH_ERROR;
        pump->is_started = true;
    }
    ssize_t count = TEMP_FAILURE_RETRY(read(pump->in_fd, block, size));
    if (count > 0)
        return count;
    return count == 0 && pump->result == 0 ? MHD_CONTENT_READER_END_OF_STREAM : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void free_pump(void *context)
{
    struct pump *pump = context;
    close(pump->in_fd);
    if (pump->is_started)
        pthread_join(pump->thread, NULL);
    else if (pump->out)
        fclose(pump->out);
    pump->stream.free(pump->stream.context);
    free(pump);
}

int reply_stream(struct request *request, const struct reply_stream *stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        int code = errno;
        stream->free(stream->context);
        return error_set(&request->error, -code, "the daemon cannot start the reply: %s", strerror(code));
    }
    struct pump *pump = xcalloc(1, sizeof *pump);
    pump->stream = *stream;
    pump->in_fd = ends[0];
    pump->out = fdopen(ends[1], "w");
    struct MHD_Response *response = NULL;
    if (pump->out)
        response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_SIZE, read_pump, pump, free_pump);
    else
        close(ends[1]);
    if (!response)
        free_pump(pump);
    return set_response(request, MHD_HTTP_OK, stream->content_type, response);
}
