#include "daemon/symbolize/parser/child.h"

#include "daemon/host/proc.h"
#include "daemon/symbolize/parser/file.h"
#include "daemon/symbolize/parser/holders.h"
#include "daemon/symbolize/parser/packets.h"
#include "daemon/symbolize/parser/sandbox.h"
#include "daemon/symbolize/parser/texts.h"
#include "util/map.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

enum {
    IDLE_LIMIT_S = 30,
    PARSER_MEMORY_GIB = 1,
    /* A file server that does not answer can keep a parser from ending, even by SIGKILL. */
    MAX_PARSERS_OF_GROUP = 64,
};

const char spawner_name[] = "st-spy-parser";

static int parser_socket;
static timer_t deadline;

static void end_within(time_t seconds)
{
    timer_settime(deadline, 0, &(struct itimerspec){.it_value.tv_sec = seconds}, NULL);
}

static void send_beat(int signal __attribute__((unused)))
{
    if (write(parser_socket, "", 1) < 0)
        _exit(0);
}

/* The deadline sends SIGKILL, since no other signal ends a parser that its user has stopped. */
static bool start_timers(void)
{
    struct timeval beat = {.tv_usec = PARSER_BEAT_MS * 1000L};
    if (timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL},
                     &deadline) != 0)
        return false;
    end_within(PARSER_TIME_LIMIT_S);
    return signal(SIGPROF, send_beat) != SIG_ERR && setitimer(ITIMER_PROF, &(struct itimerval){beat, beat}, NULL) == 0;
}

static ssize_t await_request(void *request, size_t size)
{
    end_within(IDLE_LIMIT_S);
    ssize_t got = read(parser_socket, request, size);
    end_within(PARSER_TIME_LIMIT_S);
    return got;
}

static void answer_requests(const int fds[MAX_PASSED_FDS])
{
    static union {
        struct elf_facts facts;
        struct function_reply function;
        struct source_reply source;
    } reply;
    static struct elf_file file;
    bool is_elf = elf_file_open(&file, fds[0], fds[1], fds[2]);
    /* Nothing shows that the file is no ELF file if it could not be read at all. */
    if (!is_elf && pread(fds[0], &reply, 1, 0) < 0)
        return;

    for (struct parser_request request; await_request(&request, sizeof request) == sizeof request;) {
        memset(&reply, 0, sizeof reply);
        size_t size = sizeof reply.facts;
        if (!is_elf && request.operation != PARSER_FACTS)
            return;
        if (request.operation == PARSER_FUNCTION)
            size = elf_file_function(&file, request.address, &reply.function);
        else if (request.operation == PARSER_SOURCE)
            size = elf_file_source(&file, request.address, &reply.source);
        else if (is_elf)
            elf_file_facts(&file, &reply.facts);
        if (write(parser_socket, &reply, size) < 0)
            return;
    }
}

static void serve_elf_file(struct parser_start start, int fds[MAX_PASSED_FDS])
{
    if (!sandbox_become(start.reader, fds[3]))
        return;
    struct opened_reply opened = {0};
    if (start.reader.is_set)
        fds[0] = proc_reopen_if_regular(fds[0], &opened.file);
    opened.status = fds[0] < 0 ? fds[0] : 0;
    if (start.kind == PARSER_OPENS_ELF)
        packet_send(parser_socket, &opened, sizeof opened, NULL, 0);
    else if (sandbox_close())
        answer_requests(fds);
}

static void serve_heap(int memory_fd)
{
    static struct holders_request request;
    if (!sandbox_become((struct reader){0}, -1) || !sandbox_close() ||
        await_request(&request, sizeof request) != sizeof request)
        return;
    end_within(HOLDERS_TIME_LIMIT_S + 1);
    holders_serve(parser_socket, memory_fd, &request);
}

static void run_parser(void)
{
    struct parser_start start;
    int fds[MAX_PASSED_FDS];
    /* After a stall of the spawner, nobody waits any more for most of the parsers that were asked for. */
    bool is_abandoned = poll(&(struct pollfd){.fd = parser_socket}, 1, 0) > 0;
    if (is_abandoned || !start_timers() ||
        packet_receive(parser_socket, &start, sizeof start, fds, COUNT_OF(fds)) != sizeof start ||
        !sandbox_limit_memory(start.kind == PARSER_FINDS_HOLDERS ? HOLDERS_MEMORY_GIB : PARSER_MEMORY_GIB))
        return;
    if (start.kind == PARSER_FINDS_HOLDERS)
        serve_heap(fds[0]);
    else if (start.kind == PARSER_FINDS_TEXTS)
        texts_find_files(parser_socket, fds, await_request);
    else if (start.kind == PARSER_LISTS_METHODS)
        texts_list_methods(parser_socket, fds, await_request);
    else
        serve_elf_file(start, fds);
}

static void reset_signals(void)
{
    /* A terminal or a service manager signals the whole group. These processes end with the daemon, not before it. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static struct map key_by_pid, count_by_key;

static void count_ended_parsers(void)
{
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        u64 key = map_put(&key_by_pid, pid, 0);
        map_put(&count_by_key, key, map_get(&count_by_key, key) - 1);
    }
}

/* The spawner never holds a user's file, since even closing one can block. After a failure it forks also for a packet
 * without a socket, to show whether that works again. */
static int fork_parser(bool has_failed)
{
    u64 key = 0;
    ssize_t size = packet_receive(STDIN_FILENO, &key, sizeof key, &parser_socket, 1);
    if (size == -EPIPE)
        _exit(0);
    AUTO_CLOSE int socket = parser_socket;
    count_ended_parsers();
    if (size < 0 || (socket < 0 && !has_failed) || (socket >= 0 && map_get(&count_by_key, key) >= MAX_PARSERS_OF_GROUP))
        return size < 0 ? (int)size : 0;
    pid_t pid = fork();
    if (pid == 0) {
        close(STDIN_FILENO);
        run_parser();
        _exit(0);
    }
    if (pid < 0)
        return -errno;
    map_put(&key_by_pid, pid, key);
    map_put(&count_by_key, key, map_get(&count_by_key, key) + 1);
    return 0;
}

/* The C library passes main()'s arguments to constructors too. */
__attribute__((constructor)) static void become_spawner(int argc, char **argv)
{
    if (argc != 1 || strcmp(argv[0], spawner_name) != 0)
        return;
    close_range(STDERR_FILENO + 1, ~0U, 0);
    prctl(PR_SET_NAME, spawner_name);
    reset_signals();
    int status = sandbox_prepare();
    for (bool is_ready = status == 0; write(STDIN_FILENO, &status, sizeof status) > 0 && is_ready;)
        status = fork_parser(status < 0);
    _exit(1);
}
