#include "daemon/symbolize/spawner.h"

#include "daemon/host/proc.h"
#include "daemon/symbolize/parser/child.h"
#include "daemon/symbolize/parser/packets.h"
#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define RESTART_INTERVAL_NS NS_PER_S
#define STALL_NS (2 * NS_PER_S)
#define REPLACE_AFTER_NS (30 * NS_PER_S)
#define ANSWER_LIMIT_NS ((PARSER_TIME_LIMIT_S + 1) * NS_PER_S)

struct spawner {
    pthread_mutex_t lock;
    int socket; /* -1 while the process does not run */
    pid_t pid;
    u64 started_ns;
    size_t unanswered;
    bool is_stalled;
    u64 waits_since_ns; /* for the next answer */
    int status;         /* its last answer, or why there has been none since it ended */
};

static int start_process(struct spawner *spawner)
{
    spawner->started_ns = spawner->waits_since_ns = monotonic_ns();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int other_end = ends[1];

    /* Standard error may be a terminal or a log, and is no place for a parser to write. The other descriptors are
     * left to the exec, since posix_spawn() would wait while they are closed, and closing a user's file can block. */
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, other_end, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    char *arguments[] = {(char *)spawner_name, NULL};
    int failure = posix_spawn(&spawner->pid, PROC_OWN_PROGRAM, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return -failure;
    spawner->socket = take_fd(&own_end);
    spawner->unanswered = 1;
    return 0;
}

static void end_process(struct spawner *spawner)
{
    if (spawner->socket < 0)
        return;
    close(take_fd(&spawner->socket));
    kill(spawner->pid, SIGKILL);
    waitpid(spawner->pid, NULL, 0);
}

static void take_answers(struct spawner *spawner)
{
    ssize_t size;
    for (int status; (size = recv(spawner->socket, &status, sizeof status, MSG_DONTWAIT)) == sizeof status;) {
        spawner->status = status;
        spawner->unanswered--;
        spawner->waits_since_ns = monotonic_ns();
    }
    if (size < 0 && errno == EAGAIN)
        return;
    if (spawner->status == 0)
        log_warning("the ELF parser (pid %d) has ended, and is started again", spawner->pid);
    end_process(spawner);
    spawner->status = spawner->status ?: -EPIPE;
}

/* `socket` is the parser's, or -1 to hear only whether the spawner answers. */
static int ask(struct spawner *spawner, u64 group, int socket)
{
    int status = packet_send(spawner->socket, &group, sizeof group, &socket, 1);
    if (status == 0 && spawner->unanswered++ == 0)
        spawner->waits_since_ns = monotonic_ns();
    return status;
}

/* Returns how long the process has been silent, if it owes an answer. */
static u64 tend(struct spawner *spawner)
{
    if (spawner->socket >= 0)
        take_answers(spawner);
    if (spawner->socket < 0 && monotonic_ns() > spawner->started_ns + RESTART_INTERVAL_NS)
        spawner->status = start_process(spawner) ?: spawner->status;
    u64 silent_ns = spawner->socket >= 0 && spawner->unanswered ? monotonic_ns() - spawner->waits_since_ns : 0;
    if (silent_ns > STALL_NS && !spawner->is_stalled)
        log_warning("the ELF parser (pid %d) does not answer, so new VMs have to wait", spawner->pid);
    spawner->is_stalled = silent_ns > STALL_NS;
    if (silent_ns > REPLACE_AFTER_NS)
        kill(spawner->pid, SIGKILL);
    return silent_ns;
}

static int describe_failure(int status, struct error *error)
{
    return error_set(error, -EHOSTDOWN, "the ELF parser cannot be started: %s",
                     status == -ENOSYS  ? "it needs a kernel with seccomp filters"
                     : status == -EPIPE ? "it was killed, or ended by itself"
                                        : strerror(-status));
}

int spawner_check(struct spawner *spawner, struct error *error)
{
    pthread_mutex_lock(&spawner->lock);
    u64 silent_ns = tend(spawner);
    int result = spawner->status ? describe_failure(spawner->status, error) : 0;
    if (silent_ns > STALL_NS)
        result = error_set(error, -EHOSTDOWN, "the ELF parser (pid %d) has not answered for %llu s", spawner->pid,
                           silent_ns / NS_PER_S);
    if (spawner->socket >= 0 && !spawner->unanswered)
        ask(spawner, 1, -1);
    pthread_mutex_unlock(&spawner->lock);
    return result;
}

int spawner_new(struct spawner **spawner, struct error *error)
{
    struct spawner *made = xmemdup(&(struct spawner){.lock = PTHREAD_MUTEX_INITIALIZER, .socket = -1}, sizeof *made);
    int status = start_process(made);
    if (status == 0 && read(made->socket, &status, sizeof status) != sizeof status)
        status = -EPIPE;
    if (status < 0) {
        spawner_free(made);
        return describe_failure(status, error);
    }
    made->unanswered = 0;
    *spawner = made;
    return 0;
}

void spawner_free(struct spawner *spawner)
{
    if (spawner)
        end_process(spawner);
    free(spawner);
}

/* A user's stuck mount does not keep their files of other kinds from being parsed. */
static u64 group_of(enum parser_kind kind, struct reader reader)
{
    return (u64)reader.uid << 3 | (kind == PARSER_FINDS_HOLDERS ? 4
                                   : kind >= PARSER_FINDS_TEXTS ? 3
                                                                : 1 + reader.is_set);
}

int spawner_start(struct spawner *spawner, enum parser_kind kind, struct parser_files files)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return -errno;
    AUTO_CLOSE int own_end = ends[0];
    AUTO_CLOSE int parser_end = ends[1];
    int fds[] = {files.fd, files.debug_fd, files.shared_fd, files.reader.is_set ? files.reader.user_namespace : -1};
    struct parser_start start = {kind, files.reader};
    int status = packet_send(own_end, &start, sizeof start, fds, COUNT_OF(fds));
    if (status < 0)
        return status;
    pthread_mutex_lock(&spawner->lock);
    status = tend(spawner) > STALL_NS || spawner->socket < 0 ? -EHOSTDOWN
                                                             : ask(spawner, group_of(kind, files.reader), parser_end);
    pthread_mutex_unlock(&spawner->lock);
    return status < 0 ? status : take_fd(&own_end);
}

int spawner_start_parser(struct spawner *spawner, struct parser_files files)
{
    return spawner_start(spawner, PARSER_READS_ELF, files);
}

u64 parser_deadline_ns(void)
{
    return monotonic_ns() + ANSWER_LIMIT_NS;
}

bool parser_is_readable_before(int parser, u64 deadline_ns)
{
    u64 now_ns = monotonic_ns();
    return now_ns < deadline_ns && TEMP_FAILURE_RETRY(poll(&(struct pollfd){parser, POLLIN, 0}, 1,
                                                           (int)((deadline_ns - now_ns) / NS_PER_MS))) > 0;
}

int spawner_stat_as(struct spawner *spawner, struct reader reader, int handle, struct stat *file)
{
    AUTO_CLOSE int opener = spawner_start(spawner, PARSER_OPENS_ELF, (struct parser_files){handle, -1, -1, reader});
    if (opener < 0)
        return opener;
    if (!parser_is_readable_before(opener, parser_deadline_ns()))
        return -ETIMEDOUT;
    struct opened_reply reply;
    if (packet_receive(opener, &reply, sizeof reply, NULL, 0) != sizeof reply)
        return -EPIPE;
    *file = reply.file;
    return reply.status;
}

int parser_send(int parser, enum parser_operation operation, u64 address)
{
    struct parser_request request = {operation, address};
    return send(parser, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

ssize_t parser_receive(int parser, void *reply, size_t reply_size, u32 *beats)
{
    ssize_t size = recv(parser, reply, reply_size, MSG_DONTWAIT);
    *beats += size == 1;
    return size > 1 ? size : size == 1 || (size < 0 && errno == EAGAIN) ? -EAGAIN : -EPIPE;
}

ssize_t parser_await(int parser, u64 deadline_ns, void *reply, size_t reply_size, u32 *beats)
{
    ssize_t size = -EAGAIN;
    while (size == -EAGAIN)
        size = parser_is_readable_before(parser, deadline_ns) ? parser_receive(parser, reply, reply_size, beats)
                                                              : -ETIMEDOUT;
    return size;
}

ssize_t parser_ask(int parser, enum parser_operation operation, u64 address, void *reply, size_t reply_size, u32 *beats)
{
    return parser_send(parser, operation, address) < 0
               ? -EPIPE
               : parser_await(parser, parser_deadline_ns(), reply, reply_size, beats);
}

u64 parser_rest_ns(u32 beats)
{
    return 3 * NS_PER_S + 40 * NS_PER_MS * PARSER_BEAT_MS * beats;
}
