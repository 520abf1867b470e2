#include "daemon/serve/acceptor.h"

#include "daemon/host/proc.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

enum {
    PAUSE_MS = 20,
    RENEWAL_INTERVAL_MS = 3000,
};

struct acceptor {
    struct acceptor_options options;
    pthread_t thread;
    int stop_fd;
    int spare_fd; /* given up when there is no other descriptor for a connection */
};

/* Returns false if the connection has to wait in the socket's queue. */
static bool accept_one(struct acceptor *acceptor)
{
    const struct acceptor_options *options = &acceptor->options;
    if (!options->has_room(options->context))
        return false;
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    int fd;
    while ((fd = accept4(options->listen_fd, (struct sockaddr *)&peer, &size, SOCK_CLOEXEC | SOCK_NONBLOCK)) < 0 &&
           is_shortage(-errno) && acceptor->spare_fd >= 0)
        close(take_fd(&acceptor->spare_fd));
    if (fd >= 0)
        options->take(options->context, fd, (struct sockaddr *)&peer, size);
    return fd >= 0;
}

static void *run(void *context)
{
    struct acceptor *acceptor = context;
    struct acceptor_options *options = &acceptor->options;
    pthread_setname_np(pthread_self(), "st-spy-accept");
    /* Making a socket changes the umask, which must not reach the files of other threads. */
    bool may_renew = options->claim && unshare(CLONE_FS) == 0;
    for (bool is_paused = false;;) {
        struct pollfd fds[] = {{acceptor->stop_fd, POLLIN, 0}, {is_paused ? -1 : options->listen_fd, POLLIN, 0}};
        poll(fds, COUNT_OF(fds), is_paused ? PAUSE_MS : RENEWAL_INTERVAL_MS);
        if (fds[0].revents)
            return NULL;
        if (acceptor->spare_fd < 0)
            acceptor->spare_fd = fcntl(acceptor->stop_fd, F_DUPFD_CLOEXEC, 0);
        is_paused = fds[1].revents && !accept_one(acceptor);
        if (may_renew && !fds[1].revents)
            unix_socket_renew(options->claim, &options->listen_fd);
    }
}

static void free_acceptor(struct acceptor *acceptor)
{
    close_at_scope_end(&acceptor->options.listen_fd);
    close_at_scope_end(&acceptor->stop_fd);
    close_at_scope_end(&acceptor->spare_fd);
    free(acceptor);
}

int acceptor_start(struct acceptor **result, const struct acceptor_options *options, struct error *error)
{
    struct acceptor *acceptor = xcalloc(1, sizeof *acceptor);
    acceptor->options = *options;
    acceptor->stop_fd = eventfd(0, EFD_CLOEXEC);
    acceptor->spare_fd = acceptor->stop_fd < 0 ? -1 : fcntl(acceptor->stop_fd, F_DUPFD_CLOEXEC, 0);
    int failure = acceptor->spare_fd < 0 ? errno : pthread_create(&acceptor->thread, NULL, run, acceptor);
    if (failure) {
        free_acceptor(acceptor);
        return error_set(error, -failure, "cannot begin to accept connections: %s", strerror(failure));
    }
    *result = acceptor;
    return 0;
}

void acceptor_stop(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    eventfd_write(acceptor->stop_fd, 1);
    pthread_join(acceptor->thread, NULL);
    free_acceptor(acceptor);
}
