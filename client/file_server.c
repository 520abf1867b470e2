#include "client/file_server.h"

#include "util/memory.h"
#include "util/web_files.h"

#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>

#define IDLE_SECONDS 30u

/* Whatever the viewer's code may try, the browser lets it reach no other server. */
static const char page_policy[] = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; "
                                  "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
                                  "connect-src 'self' blob:; frame-ancestors 'none'; form-action 'none'";

/* The path below the secret, or NULL. The time that it takes says nothing of how much was right. */
static const char *path_below_secret(const struct file_server *server, const char *url)
{
    size_t size = strlen(server->secret);
    if (strlen(url) < size + 2 || url[0] != '/' || url[size + 1] != '/')
        return NULL;
    unsigned differences = 0;
    for (size_t i = 0; i < size; i++)
        differences |= url[i + 1] ^ server->secret[i];
    return differences ? NULL : url + size + 1;
}

static struct MHD_Response *file_response(const struct file_server *server, const char *path)
{
    struct stat status;
    bool is_profile = strcmp(path, "/" SERVED_PROFILE_NAME) == 0;
    AUTO_CLOSE int fd = is_profile       ? fcntl(server->profile_fd, F_DUPFD_CLOEXEC, 0)
                        : server->folder ? web_file_open(server->folder, path, &status)
                                         : -1;
    if (fd < 0 || fstat(fd, &status) < 0)
        return NULL;
    struct MHD_Response *response = MHD_create_response_from_fd64(status.st_size, fd);
    if (!response)
        return NULL;
    take_fd(&fd);
    MHD_add_response_header(response, "Content-Type", web_content_type(path));
    MHD_add_response_header(response, "Content-Security-Policy", page_policy);
    MHD_add_response_header(response, "Referrer-Policy", "no-referrer");
    MHD_add_response_header(response, "Cache-Control", "no-store");
    if (is_profile && server->allowed_origin) {
        MHD_add_response_header(response, "Access-Control-Allow-Origin", server->allowed_origin);
        MHD_add_response_header(response, "Access-Control-Allow-Private-Network", "true");
    }
    return response;
}

/* Every method gets the same answer, which also serves a browser's preflight. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method __attribute__((unused)),
                                  const char *version __attribute__((unused)), const char *body __attribute__((unused)),
                                  size_t *body_size __attribute__((unused)), void **state __attribute__((unused)))
{
    static char refusal[] = "Not found. Use the whole link that st-spyctl printed.\n";
    const char *path = path_below_secret(context, url);
    struct MHD_Response *response = path ? file_response(context, path) : NULL;
    unsigned status = response ? MHD_HTTP_OK : MHD_HTTP_NOT_FOUND;
    if (!response)
        response = MHD_create_response_from_buffer(strlen(refusal), refusal, MHD_RESPMEM_PERSISTENT);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

int file_server_start(struct file_server *server, struct error *error)
{
    unsigned char random[sizeof server->secret / 2];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_set(error, -errno, "cannot make a secret: %s", strerror(errno));
    for (size_t i = 0; i < sizeof random; i++)
        snprintf(server->secret + 2 * i, 3, "%02x", random[i]);

    struct sockaddr_in address = {AF_INET, htons(server->port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0)
        return error_set(error, -errno, "cannot serve on 127.0.0.1:%u: %s; choose another --port", server->port,
                         strerror(errno));
    server->port = ntohs(address.sin_port);
    server->daemon =
        MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, 0, NULL, NULL, on_request, server, MHD_OPTION_LISTEN_SOCKET,
                         take_fd(&listener), MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    return server->daemon ? 0 : error_set(error, -EIO, "libmicrohttpd cannot serve on 127.0.0.1:%u", server->port);
}

void file_server_stop(struct file_server *server)
{
    MHD_stop_daemon(server->daemon);
}
