#include "daemon/daemon.h"

#include "daemon/capabilities.h"
#include "daemon/host/account.h"
#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "daemon/inspect/dump_schedule.h"
#include "daemon/inspect/inspectors.h"
#include "daemon/inspect/named_watches.h"
#include "daemon/record/recordings.h"
#include "daemon/serve/folders.h"
#include "daemon/serve/server.h"
#include "daemon/serve/tokens.h"
#include "daemon/serve/unix_socket.h"
#include "daemon/store/history.h"
#include "util/clock.h"
#include "util/text.h"
#include "util/web_files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/utsname.h>

struct daemon {
    const struct options *options;
    struct accounts *accounts;
    struct service service;
    char *web_dir;
    bool feeds_history;
    struct dump_schedule *dump_schedule;

    struct unix_socket *claim;
    int socket_fd, tcp_fd; /* until a server takes them over */
    struct tls_keys tls;
    struct connections *connections;
    struct server *socket_server, *tcp_server;
};

static int describe_service(struct daemon *daemon, struct error *error)
{
    const struct options *options = daemon->options;
    struct service *service = &daemon->service;
    int result = options->web_dir ? folder_check_page(options->web_dir) : 0;
    if (result < 0)
        return error_set(error, result, "--web-dir: cannot read %s/index.html: %s", options->web_dir,
                         strerror(-result));
    daemon->web_dir = options->web_dir ? xstrdup(options->web_dir) : web_folder_holding("");

    struct utsname names;
    text_copy_clean(service->host, sizeof service->host, uname(&names) == 0 ? names.nodename : "localhost");
    service->web_dir = daemon->web_dir;
    service->socket_path = options->socket;
    service->labels = options->labels.data;
    service->allowed_hosts = options->allowed_hosts.data;
    service->source = (struct recording_source){service->engine, daemon->accounts, service->labels, service->host};
    service->rate_hz = options->rate_hz;
    service->dump_ledger = dump_ledger_new(options->no_history ? 0 : options->dump_interval_ns);
    service->stop_fd = eventfd(0, EFD_CLOEXEC);
    return service->stop_fd < 0 ? error_set(error, -errno, "cannot make an eventfd: %s", strerror(errno)) : 0;
}

static int open_history(struct daemon *daemon, struct error *error)
{
    const struct options *options = daemon->options;
    struct history_options wanted = {.state_dir = options->state_dir,
                                     .rate_hz = options->rate_hz,
                                     .retention_ns = options->retention_ns,
                                     .max_bytes = options->max_store_bytes,
                                     .labels = options->labels.data};
    return options->no_history ? 0 : history_open(&daemon->service.history, &wanted, error);
}

static int open_push(struct daemon *daemon, struct error *error)
{
    const struct options *options = daemon->options;
    struct service *service = &daemon->service;
    struct push_source source = {service->engine, service->history, options->state_dir, service->host};
    return options->push.url ? push_open(&service->push, &options->push, &source, error) : 0;
}

static int open_tcp(struct daemon *daemon, struct error *error)
{
    const struct options *options = daemon->options;
    struct service *service = &daemon->service;
    int result = options->tls_key ? tls_keys_load(&daemon->tls, options->tls_cert, options->tls_key, error) : 0;
    if (result < 0 || (result = tokens_open(&service->tokens, options->state_dir, error)) < 0)
        return result;
    union tcp_address address = options->address;
    daemon->tcp_fd = tcp_listen(&address, error);
    if (daemon->tcp_fd < 0)
        return daemon->tcp_fd;

    /* Beyond loopback, links carry the first name that the operator gave, which a certificate is likely to have. */
    const char *names = *service->allowed_hosts ? service->allowed_hosts : service->host;
    AUTO_FREE char *name = xasprintf("%.*s", (int)strcspn(names, ","), names);
    AUTO_FREE char *authority = tcp_address_format(&address, name);
    snprintf(service->url, sizeof service->url, "%s://%s/", options->tls_key ? "https" : "http", authority);
    return 0;
}

/* All that needs full privileges, and no thread yet. */
static int open_all(struct daemon *daemon, struct error *error)
{
    const struct options *options = daemon->options;
    int result = unix_socket_claim(&daemon->claim, options->socket, error);
    if (result < 0 ||
        (result = engine_new(&daemon->service.engine, &options->engine, daemon->accounts, &inspectors, error)) < 0 ||
        (result = describe_service(daemon, error)) < 0 || (result = open_history(daemon, error)) < 0 ||
        (result = open_push(daemon, error)) < 0 || (options->listens && (result = open_tcp(daemon, error)) < 0))
        return result;
    /* Clients that come before the server has started wait in the socket's queue. */
    daemon->socket_fd = unix_socket_listen(daemon->claim, options->is_private ? 0600 : 0666, error);
    return daemon->socket_fd < 0 ? daemon->socket_fd : 0;
}

static int start_sampling(struct daemon *daemon, struct error *error)
{
    struct service *service = &daemon->service;
    int result = engine_start(service->engine, error);
    if (result < 0 || !service->history || (result = history_start(service->history, error)) < 0)
        return result;
    engine_add_sink(service->engine, history_sink(service->history));
    daemon->feeds_history = true;
    uint64_t interval_ns = daemon->options->dump_interval_ns;
    if (interval_ns && (result = dump_schedule_start(&daemon->dump_schedule, service->engine, service->history,
                                                     service->dump_ledger, interval_ns, error)) < 0)
        return result;
    return service->push ? push_start(service->push, error) : 0;
}

static int start_serving(struct daemon *daemon, struct error *error)
{
    struct service *service = &daemon->service;
    service->started_ns = steady_ns();
    daemon->connections = connections_new(daemon->accounts);
    service->recordings = recordings_new(&service->source, LIMIT_ABANDONED_SECONDS * NS_PER_S);
    service->watches = named_watches_new(LIMIT_UNASKED_WATCH_SECONDS * NS_PER_S);
    int result = 0;
    if (daemon->tcp_fd >= 0) {
        struct server_options tcp = {.listen_fd = take_fd(&daemon->tcp_fd),
                                     .tls_certificate = daemon->tls.certificate.data,
                                     .tls_key = daemon->tls.key.data};
        result = server_start(&daemon->tcp_server, &tcp, service, daemon->connections, error);
    }
    if (result < 0)
        return result;
    struct server_options local = {.listen_fd = take_fd(&daemon->socket_fd), .claim = daemon->claim};
    return server_start(&daemon->socket_server, &local, service, daemon->connections, error);
}

static void announce(const struct daemon *daemon)
{
    const struct options *options = daemon->options;
    const struct service *service = &daemon->service;
    if (options->listens && !service->web_dir)
        log_warning("there is no page, since st-spyd was built without npm; the API and st-spyctl work without it");
    if (options->listens && !options->tls_key && !tcp_address_is_loopback(&options->address))
        log_warning("tokens and profiles cross the network in the clear");
    /* Root could still write there when the store was opened. */
    if (service->history && faccessat(AT_FDCWD, options->state_dir, W_OK, AT_EACCESS) < 0)
        log_warning("%s is another user's, so a damaged store could not be replaced; give the folder to uid %u",
                    options->state_dir, geteuid());
    if (service->history)
        log_info("sampling every VM at %u Hz into %s", options->rate_hz, options->state_dir);
    if (service->push)
        log_info("pushing to %s", options->push.url);
    log_info("ready on %s%s%s", options->socket, options->listens ? " and " : "", service->url);
}

int daemon_start(struct daemon **result, const struct options *options, struct error *error)
{
    struct daemon *daemon = xcalloc(1, sizeof *daemon);
    *daemon = (struct daemon){.options = options, .service.stop_fd = -1, .socket_fd = -1, .tcp_fd = -1};
    daemon->accounts = accounts_new();
    int code = open_all(daemon, error);
    if (code < 0 || (code = capabilities_drop(!options->engine.no_uprobes, error)) < 0 ||
        (code = start_sampling(daemon, error)) < 0 || (code = start_serving(daemon, error)) < 0) {
        daemon_stop(daemon);
        return code;
    }
    announce(daemon);
    *result = daemon;
    return 0;
}

void daemon_stop(struct daemon *daemon)
{
    struct service *service = &daemon->service;
    engine_hurry(service->engine);
    if (service->stop_fd >= 0)
        eventfd_write(service->stop_fd, 1);
    server_stop(daemon->tcp_server);
    server_stop(daemon->socket_server);
    connections_free(daemon->connections);
    recordings_free(service->recordings);
    bool is_engine_unused = dump_schedule_stop(daemon->dump_schedule);
    is_engine_unused &= named_watches_free(service->watches);
    if (daemon->feeds_history)
        engine_remove_sink(service->engine, history_sink(service->history));
    push_close(service->push);
    if (service->history)
        history_close(service->history);
    if (is_engine_unused && engine_free(service->engine))
        accounts_free(daemon->accounts);
    tokens_close(service->tokens);
    tls_keys_free(&daemon->tls);
    close_at_scope_end(&daemon->socket_fd);
    close_at_scope_end(&daemon->tcp_fd);
    unix_socket_release(daemon->claim);
    /* A thread that is stuck on a VM still points into it. */
    if (!is_engine_unused)
        return;
    close_at_scope_end(&service->stop_fd);
    dump_ledger_free(service->dump_ledger);
    free(daemon->web_dir);
    free(daemon);
}
