#include "daemon/serve/connections.h"

#include "daemon/host/proc.h"
#include "daemon/host/stated_limits.h"
#include "util/array.h"

#include <errno.h>
#include <pthread.h>
#include <sys/socket.h>

struct strangers {
    ARRAY(struct connection *) oldest_first;
};

struct connections {
    struct accounts *accounts;
    uint64_t own_pid_namespace;
    pthread_mutex_t lock;
    struct strangers on_socket, on_tcp; /* apart, so that the network cannot crowd out the host's own users */
};

struct connections *connections_new(struct accounts *accounts)
{
    struct connections *connections = xcalloc(1, sizeof *connections);
    connections->accounts = accounts;
    connections->own_pid_namespace = proc_pid_namespace(PROC_SELF);
    pthread_mutex_init(&connections->lock, NULL);
    return connections;
}

void connections_free(struct connections *connections)
{
    if (!connections)
        return;
    ARRAY_FREE(&connections->on_socket.oldest_first);
    ARRAY_FREE(&connections->on_tcp.oldest_first);
    free(connections);
}

static struct caller peer_of(const struct connections *connections, int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid == ALL_USERS)
        return (struct caller){.uid = CALLER_UNKNOWN_UID, .on_socket = true};
    uint64_t pid_namespace = peer.pid ? proc_pid_namespace(peer.pid) : 0;
    return (struct caller){.uid = peer.uid,
                           .pid = peer.pid,
                           .pid_namespace = pid_namespace == connections->own_pid_namespace ? 0 : pid_namespace,
                           .on_socket = true};
}

static struct strangers *strangers_like(struct connections *connections, const struct connection *connection)
{
    return connection->peer.on_socket ? &connections->on_socket : &connections->on_tcp;
}

struct connection *connections_add(struct connections *connections, int fd, bool on_socket)
{
    struct connection *connection = xcalloc(1, sizeof *connection);
    connection->fd = fd;
    connection->peer = on_socket ? peer_of(connections, fd) : (struct caller){.uid = CALLER_UNKNOWN_UID};
    if (on_socket && connections_admit(connections, connection, connection->peer.uid, NULL) == 0)
        return connection;

    pthread_mutex_lock(&connections->lock);
    struct strangers *strangers = strangers_like(connections, connection);
    if (strangers->oldest_first.count >= LIMIT_ANONYMOUS_CONNECTIONS) {
        shutdown(strangers->oldest_first.items[0]->fd, SHUT_RDWR);
        ARRAY_REMOVE(&strangers->oldest_first, 0);
    }
    ARRAY_PUSH(&strangers->oldest_first, connection);
    pthread_mutex_unlock(&connections->lock);
    return connection;
}

static void forget_stranger(struct connections *connections, const struct connection *connection)
{
    pthread_mutex_lock(&connections->lock);
    struct strangers *strangers = strangers_like(connections, connection);
    for (size_t i = 0; i < strangers->oldest_first.count; i++) {
        if (strangers->oldest_first.items[i] == connection) {
            ARRAY_REMOVE(&strangers->oldest_first, i);
            break;
        }
    }
    pthread_mutex_unlock(&connections->lock);
}

static void release(struct connections *connections, struct connection *connection)
{
    if (connection->account)
        account_give_back(connection->account, RESOURCE_CONNECTIONS);
    else
        forget_stranger(connections, connection);
}

void connections_remove(struct connections *connections, struct connection *connection)
{
    release(connections, connection);
    free(connection);
}

int connections_admit(struct connections *connections, struct connection *connection, uint32_t uid, struct error *error)
{
    /* A proxy may carry several users' requests on one connection. */
    struct account *account = account_of(connections->accounts, uid);
    if (connection->account == account)
        return 0;
    if (!account_take(account, RESOURCE_CONNECTIONS, 0))
        return error_set(error, -EDQUOT, "too many connections at once (at most %d a user, %d in all); close some",
                         LIMIT_CONNECTIONS_PER_USER, LIMIT_CONNECTIONS);
    release(connections, connection);
    connection->account = account;
    return 0;
}
