#include "daemon/serve/server.h"

#include "daemon/host/stated_limits.h"
#include "daemon/serve/acceptor.h"
#include "daemon/serve/access.h"
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdatomic.h>

enum {
    /* connections.c keeps the real limits. This leaves room for root, and for connections that are closing. */
    MAX_OPEN_CONNECTIONS = LIMIT_CONNECTIONS + LIMIT_CONNECTIONS_PER_USER + 4 * LIMIT_ANONYMOUS_CONNECTIONS,
};

struct server {
    struct MHD_Daemon *daemon;
    const struct service *service;
    struct connections *connections;
    bool on_socket;
    struct acceptor *acceptor;
    atomic_uint open_count;
};

static bool has_room(void *context)
{
    return ((struct server *)context)->open_count < MAX_OPEN_CONNECTIONS;
}

static void take_connection(void *context, int fd, const struct sockaddr *peer, socklen_t peer_size)
{
    MHD_add_connection(((struct server *)context)->daemon, fd, peer, peer_size);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **state,
                          enum MHD_ConnectionNotificationCode event)
{
    struct server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        server->open_count++;
        int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *state = connections_add(server->connections, fd, server->on_socket);
    } else if (*state) {
        server->open_count--;
        connections_remove(server->connections, *state);
    }
}

static enum MHD_Result add_query_parameter(void *context, enum MHD_ValueKind kind __attribute__((unused)),
                                           const char *name, size_t name_size, const char *value, size_t value_size)
{
    struct request *request = context;
    if (strlen(name) != name_size || (value && strlen(value) != value_size)) {
        error_set(&request->error, -EINVAL, "the parameter '%.60s' holds a NUL byte", name);
        return MHD_NO;
    }
    /* A name alone, as in ?all, is a flag that is set. */
    parameters_add(&request->parameters, name, value ? value : *name ? "1" : "");
    return MHD_YES;
}

static int refuse_body(struct request *request)
{
    return error_set(&request->error, -E2BIG, "a request's body may be at most %d bytes", LIMIT_BODY_BYTES);
}

/* Makes every check that needs only the headers, before any of the body is read. */
static int admit(const struct server *server, struct request *request, struct buffer *allowed_methods)
{
    struct connection *connection =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->caller = connection->peer;
    int result = access_check_site(server->service, request_header(request, "Host"), request_header(request, "Origin"),
                                   server->on_socket, &request->error);
    if (result < 0 || (result = route_find(request, allowed_methods)) < 0)
        return result;

    bool needs_token = !server->on_socket && request->route->access != ROUTE_PUBLIC;
    if (needs_token && (result = access_check_token(request)) < 0)
        return result;
    if (needs_token || server->on_socket)
        result = connections_admit(server->connections, connection, request->caller.uid, &request->error);
    request->account = connection->account;
    if (result < 0 || (result = access_check_route(request)) < 0)
        return result;
    const char *length = request_header(request, "Content-Length");
    return length && strtoull(length, NULL, 10) > LIMIT_BODY_BYTES ? refuse_body(request) : 0;
}

static int run_route(struct request *request)
{
    if (request->body.size > LIMIT_BODY_BYTES)
        return refuse_body(request);
    const struct route *route = request->route;
    if (!route->parameters)
        return route->handle(request);
    MHD_get_connection_values_n(request->connection, MHD_GET_ARGUMENT_KIND, add_query_parameter, request);
    if (*request->error.message ||
        parameters_add_body(&request->parameters, request->body.data, request->body.size, &request->error) < 0 ||
        parameters_check(&request->parameters, route->parameters, &request->error) < 0)
        return -EINVAL;
    return route->handle(request);
}

static enum MHD_Result send_reply(struct request *request)
{
    if (!request->response)
        return MHD_NO;
    reply_header(request, "Cache-Control", "no-store");
    reply_header(request, "X-Content-Type-Options", "nosniff");
    reply_header(request, "Referrer-Policy", "no-referrer");
    reply_header(request, "Cross-Origin-Resource-Policy", "same-origin");
    /* A flamegraph contains a script. If a browser shows one from here, the script must not run with the page's
     * origin. */
    if (!MHD_get_response_header(request->response, "Content-Security-Policy"))
        reply_header(request, "Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox");
    log_debug("%s %s by uid %u: %u %s", request->method, request->path, request->caller.uid, request->status,
              request->error.message);
    return MHD_queue_response(request->connection, request->status, request->response);
}

static enum MHD_Result begin_request(const struct server *server, struct request *request)
{
    AUTO_BUFFER struct buffer allowed_methods = {0};
    int result = admit(server, request, &allowed_methods);
    if (result == 0)
        return MHD_YES;
    reply_error(request, result);
    if (result == -EBADRQC)
        reply_header(request, "Allow", "%s", allowed_methods.data);
    return send_reply(request);
}

/* Called once for the headers, once for each part of the body, and once at the end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version __attribute__((unused)), const char *data,
                                  size_t *data_size, void **state)
{
    const struct server *server = context;
    struct request *request = *state;
    if (!request) {
        *state = request = xcalloc(1, sizeof *request);
        *request =
            (struct request){.service = server->service, .connection = connection, .method = method, .path = path};
        return begin_request(server, request);
    }
    if (*data_size) {
        /* A body in chunks cannot be answered before its end, so what is past the limit is dropped. */
        if (request->body.size <= LIMIT_BODY_BYTES)
            buffer_append(&request->body, data, *data_size);
        *data_size = 0;
        return MHD_YES;
    }
    int result = run_route(request);
    if (result < 0)
        reply_error(request, result);
    return send_reply(request);
}

static void on_request_end(void *context __attribute__((unused)),
                           struct MHD_Connection *connection __attribute__((unused)), void **state,
                           enum MHD_RequestTerminationCode reason __attribute__((unused)))
{
    request_free(*state);
    *state = NULL;
}

/* Clients can cause libmicrohttpd's messages at will, so those are logged only at the debug level. */
__attribute__((format(printf, 2, 0))) static void on_library_message(void *context __attribute__((unused)),
                                                                     const char *format, va_list arguments)
{
    char message[512];
    vsnprintf(message, sizeof message, format, arguments);
    log_debug("libmicrohttpd: %.*s", (int)strcspn(message, "\n"), message);
}

int server_start(struct server **result, const struct server_options *options, const struct service *service,
                 struct connections *connections, struct error *error)
{
    struct server *server = xcalloc(1, sizeof *server);
    *server = (struct server){.service = service, .connections = connections, .on_socket = options->claim != NULL};
    struct MHD_OptionItem tls[] = {
        {options->tls_key ? MHD_OPTION_HTTPS_MEM_KEY : MHD_OPTION_END, 0, (void *)options->tls_key},
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)options->tls_certificate},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC | MHD_USE_ERROR_LOG |
                     MHD_USE_NO_LISTEN_SOCKET | (options->tls_key ? MHD_USE_TLS : 0);
    /* clang-format off */
    server->daemon = MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
                                      MHD_OPTION_EXTERNAL_LOGGER, on_library_message, NULL,
                                      MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
                                      MHD_OPTION_NOTIFY_COMPLETED, on_request_end, NULL,
                                      MHD_OPTION_CONNECTION_LIMIT, 2U * MAX_OPEN_CONNECTIONS,
                                      MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)LIMIT_IDLE_SECONDS,
                                      MHD_OPTION_ARRAY, tls,
                                      MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        close(options->listen_fd);
        free(server);
        return error_set(error, -EIO, "libmicrohttpd cannot serve on %s; --verbose shows why",
                         options->claim ? "the socket" : "TCP");
    }
    *result = server;
    struct acceptor_options accepting = {options->listen_fd, options->claim, has_room, take_connection, server};
    return acceptor_start(&server->acceptor, &accepting, error);
}

void server_stop(struct server *server)
{
    if (!server)
        return;
    acceptor_stop(server->acceptor);
    MHD_stop_daemon(server->daemon);
    free(server);
}
