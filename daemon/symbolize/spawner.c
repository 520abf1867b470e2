#include "daemon/symbolize/spawner.h"

#include "daemon/symbolize/parser/child.h"
#include "util/memory.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct spawner {
    int socket;
    pid_t pid;
};

int spawner_new(struct spawner **spawner, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_set(error, -errno, "cannot make a socket for the ELF parser: %m");
    AUTO_CLOSE int own_end = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        spawner_main(ends[1]);
    int failure = errno;
    close(ends[1]);
    if (pid < 0)
        return error_set(error, -failure, "cannot start the ELF parser: %s", strerror(failure));

    char ready;
    if (read(own_end, &ready, 1) != 1) {
        waitpid(pid, NULL, 0);
        return error_set(error, -EPERM, "the ELF parser could not give up its privileges; it needs seccomp filters");
    }
    *spawner = xmemdup(&(struct spawner){take_fd(&own_end), pid}, sizeof **spawner);
    return 0;
}

void spawner_free(struct spawner *spawner)
{
    if (!spawner)
        return;
    close(spawner->socket);
    waitpid(spawner->pid, NULL, 0);
    free(spawner);
}

int spawner_start_parser(struct spawner *spawner, int fd, int debug_fd)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int parser_end = ends[1];

    int fds[] = {parser_end, fd, debug_fd};
    size_t size = sizeof fds - (debug_fd < 0 ? sizeof *fds : 0);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fds)] = {0};
    struct msghdr message = {
        .msg_iov = &(struct iovec){"", 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = CMSG_SPACE(size),
    };
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), fds, size);
    return sendmsg(spawner->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : take_fd(&own_end);
}

int parser_send(int parser, enum parser_operation operation, u64 address)
{
    struct parser_request request = {operation, address};
    return send(parser, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t parser_ask(int parser, enum parser_operation operation, u64 address, void *reply, size_t reply_size)
{
    int status = parser_send(parser, operation, address);
    if (status < 0)
        return status;
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){parser, POLLIN, 0}, 1, (PARSER_TIME_LIMIT_S + 1) * 1000)) <= 0)
        return -ETIMEDOUT;
    ssize_t size = recv(parser, reply, reply_size, MSG_DONTWAIT);
    return size > 0 ? size : -EPIPE;
}
