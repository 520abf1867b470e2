#include "client/connection.h"

#include "client/signals.h"
#include "util/buffer.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
    LONGEST_TOKEN = 4096
};

static const char *setting(const struct arguments *arguments, const char *option, const char *variable)
{
    const char *value = arguments_have(arguments, option) ? arguments_value(arguments, option) : getenv(variable);
    return value && *value ? value : NULL;
}

static int read_token(struct connection *connection, const struct arguments *arguments, struct error *error)
{
    const char *path = setting(arguments, "token-file", "ST_SPY_TOKEN_FILE");
    const char *text = getenv("ST_SPY_TOKEN");
    AUTO_BUFFER struct buffer file = {0};
    if (path) {
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        int result = fd < 0 ? -errno : buffer_read(&file, fd, LONGEST_TOKEN);
        if (result < 0)
            return error_set(error, result, "cannot read a token from %s: %s", path, strerror(-result));
        text = file.data ? file.data : "";
    } else if (!text || !*text) {
        return error_set(error, -EACCES,
                         "%s needs a token: run 'st-spyctl open --print-token' on its host, and give the result in "
                         "--token-file FILE or ST_SPY_TOKEN",
                         connection->name);
    }

    static const char blanks[] = " \t\r\n";
    text += strspn(text, blanks);
    size_t size = 0;
    while (isgraph((unsigned char)text[size]))
        size++;
    if (size == 0 || text[size + strspn(text + size, blanks)])
        return error_set(error, -EINVAL, "%s does not hold a token, which is one word", path ? path : "ST_SPY_TOKEN");
    connection->token = xasprintf("%.*s", (int)size, text);
    return 0;
}

static bool has_part(CURLU *url, CURLUPart part)
{
    char *text = NULL;
    bool found = curl_url_get(url, part, &text, 0) == CURLUE_OK;
    curl_free(text);
    return found;
}

static bool is_loopback(CURLU *url)
{
    char *host = NULL;
    bool found = curl_url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                 (strcmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
                  (strncmp(host, "127.", 4) == 0 && !host[strspn(host, "0123456789.")]));
    curl_free(host);
    return found;
}

static int use_url(struct connection *connection, const struct arguments *arguments, struct error *error)
{
    const char *text = connection->name;
    bool is_plain = strncasecmp(text, "http://", strlen("http://")) == 0;
    CURLU *url = curl_url();
    bool is_valid = (is_plain || strncasecmp(text, "https://", strlen("https://")) == 0) &&
                    curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK && !has_part(url, CURLUPART_USER) &&
                    !has_part(url, CURLUPART_QUERY) && !has_part(url, CURLUPART_FRAGMENT);
    bool is_local = is_valid && is_loopback(url);
    curl_url_cleanup(url);
    if (!is_valid)
        return error_set(error, -EINVAL,
                         "a daemon's URL is http://HOST:PORT or https://HOST:PORT; a token goes in --token-file FILE "
                         "or ST_SPY_TOKEN, since other users can read a command line");
    if (is_local)
        curl_easy_setopt(connection->curl, CURLOPT_PROXY, "");

    size_t size = strlen(text);
    while (text[size - 1] == '/')
        size--;
    connection->url = xasprintf("%.*s", (int)size, text);
    int result = read_token(connection, arguments, error);
    if (result == 0 && is_plain && !is_local)
        log_warning("the token goes to %s unencrypted; prefer https", text);

    const char *ca_file = setting(arguments, "ca-file", "ST_SPY_CA_FILE");
    if (result == 0 && ca_file) {
        if (access(ca_file, R_OK) < 0)
            return error_set(error, -errno, "cannot read the certificates in %s: %s", ca_file, strerror(errno));
        curl_easy_setopt(connection->curl, CURLOPT_CAINFO, ca_file);
        curl_easy_setopt(connection->curl, CURLOPT_CAPATH, NULL);
    }
    return result;
}

/* libcurl would not say why it cannot connect. */
static int probe_socket(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return -ENAMETOOLONG;
    memcpy(address.sun_path, path, strlen(path));
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return fd < 0 || (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno != EAGAIN) ? -errno : 0;
}

static int use_default_daemon(struct connection *connection, enum daemon_need need, struct error *error)
{
    connection->name = connection->socket_path = DEFAULT_SOCKET;
    int result = probe_socket(DEFAULT_SOCKET);
    if (result != -ENOENT && result != -ECONNREFUSED)
        return result ? error_set(error, result, "cannot reach the daemon at " DEFAULT_SOCKET ": %s", strerror(-result))
                      : 0;
    if (need == RESIDENT_DAEMON)
        return error_set(error, result,
                         "no daemon is running, and history and the page need one that stays: start it with "
                         "'sudo st-spyd', or name one with --daemon");
    if (!private_daemon_is_possible())
        return error_set(error, result,
                         "no daemon is running: start one with 'sudo st-spyd', or run this command with sudo, which "
                         "starts a private one");
    connection->name = "the private daemon";
    connection->socket_path = connection->private_daemon.socket_path;
    return private_daemon_start(&connection->private_daemon, error);
}

static int use_socket(struct connection *connection, struct error *error)
{
    const char *path = connection->socket_path = connection->name;
    int result = probe_socket(path);
    if (result == -ENOENT && !strchr(path, '/') && strchr(path, ':'))
        return error_set(error, result, "there is no socket %s; for a host, write http://%s", path, path);
    if (result < 0)
        return error_set(error, result, "no daemon answers at %s: %s; start one with 'sudo st-spyd --socket %s'", path,
                         strerror(-result), path);
    return 0;
}

int connection_open(struct connection *connection, const struct arguments *arguments, enum daemon_need need,
                    struct error *error)
{
    signals_catch();
    connection->curl = curl_easy_init();
    connection->multi = curl_multi_init();
    if (!connection->curl || !connection->multi)
        return error_set(error, -ENOMEM, "cannot start libcurl");

    connection->name = setting(arguments, "daemon", "ST_SPY_DAEMON");
    if (connection->name && strstr(connection->name, "://"))
        return use_url(connection, arguments, error);

    int result = connection->name ? use_socket(connection, error) : use_default_daemon(connection, need, error);
    connection->url = xstrdup("http://localhost");
    curl_easy_setopt(connection->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(connection->curl, CURLOPT_UNIX_SOCKET_PATH, connection->socket_path);
    return result;
}

int connection_require_local(const struct connection *connection, struct error *error)
{
    if (connection->socket_path)
        return 0;
    return error_set(error, -EINVAL, "a launched command needs this host's daemon on its socket, not a URL");
}

void connection_close(struct connection *connection)
{
    curl_easy_cleanup(connection->curl);
    curl_multi_cleanup(connection->multi);
    private_daemon_stop(&connection->private_daemon);
    free(connection->url);
    free(connection->token);
    *connection = (struct connection){0};
}
