#include "daemon/symbolize/parser/child.h"

#include "daemon/symbolize/parser/file.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

enum {
    NOBODY = 65534,
    MAX_PASSED_FDS = 3,
};

#define PARSER_MEMORY_LIMIT (1ULL << 30)

/* The sanitizers reserve terabytes of address space, so they cannot run under the limit. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CAN_LIMIT_MEMORY false
#elif defined(__has_feature)
#define CAN_LIMIT_MEMORY !(__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define CAN_LIMIT_MEMORY true
#endif

/* The filter allows enough to read the descriptors that a parser was given, and no call that opens another. */
static scmp_filter_ctx make_filter(void)
{
    static const int allowed[] = {
        SCMP_SYS(read),    SCMP_SYS(pread64), SCMP_SYS(write),         SCMP_SYS(close),      SCMP_SYS(fstat),
        SCMP_SYS(lseek),   SCMP_SYS(mmap),    SCMP_SYS(munmap),        SCMP_SYS(mremap),     SCMP_SYS(brk),
        SCMP_SYS(madvise), SCMP_SYS(futex),   SCMP_SYS(clock_gettime), SCMP_SYS(exit_group), SCMP_SYS(alarm),
    };
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    bool is_whole = filter != NULL;
    for (size_t i = 0; is_whole && i < COUNT_OF(allowed); i++)
        is_whole = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0) == 0;
    is_whole = is_whole &&
               seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(newfstatat), 1,
                                SCMP_A3(SCMP_CMP_EQ, AT_EMPTY_PATH, 0)) == 0 &&
               seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_GETFD, 0)) == 0;
    return is_whole ? filter : NULL;
}

static bool drop_privileges(void)
{
    /* In a user namespace that has no such user, the parser keeps the uid, without capabilities. */
    if (geteuid() == 0 && setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
        setresuid(NOBODY, NOBODY, NOBODY) != 0 && errno != EINVAL && errno != EPERM)
        return false;
    cap_t none = cap_init();
    bool is_dropped = none && cap_set_proc(none) == 0;
    cap_free(none);
    struct rlimit memory = {PARSER_MEMORY_LIMIT, PARSER_MEMORY_LIMIT};
    return is_dropped && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
           (!CAN_LIMIT_MEMORY || setrlimit(RLIMIT_DATA, &memory) == 0);
}

static void answer_requests(int socket, int fd, int debug_fd)
{
    static union {
        struct elf_facts facts;
        struct function_reply function;
        struct source_reply source;
    } reply;
    static struct elf_file file;
    alarm(PARSER_TIME_LIMIT_S);
    bool is_elf = elf_file_open(&file, fd, debug_fd);

    struct parser_request request;
    for (alarm(0); read(socket, &request, sizeof request) == sizeof request; alarm(0)) {
        alarm(PARSER_TIME_LIMIT_S);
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
        if (write(socket, &reply, size) < 0)
            return;
    }
}

/* Returns how many descriptors came, or 0 at the end. */
static size_t receive_fds(int socket, int fds[MAX_PASSED_FDS])
{
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(MAX_PASSED_FDS * sizeof(int))];
    struct msghdr message = {
        .msg_iov = &(struct iovec){&byte, 1},
        .msg_iovlen = 1,
        .msg_control = control,
        .msg_controllen = sizeof control,
    };
    struct cmsghdr *rights = recvmsg(socket, &message, 0) > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    size_t size = rights ? rights->cmsg_len - CMSG_LEN(0) : 0;
    if (size)
        memcpy(fds, CMSG_DATA(rights), size);
    return size / sizeof(int);
}

static void reset_signals(void)
{
    /* A terminal or a service manager signals the whole group. These processes end with the daemon, not before it. */
    static const int ignored[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};
    for (size_t i = 0; i < COUNT_OF(ignored); i++)
        signal(ignored[i], SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

_Noreturn void spawner_main(int socket)
{
    /* Standard error may be a terminal or a log, and is no place for a parser to write. */
    int nowhere = open("/dev/null", O_RDWR);
    socket = fcntl(socket, F_DUPFD, STDERR_FILENO + 1);
    for (int fd = 0; fd <= STDERR_FILENO; fd++) {
        if (nowhere < 0 || dup2(nowhere, fd) < 0)
            close(fd);
    }
    close_range(STDERR_FILENO + 1, socket - 1, 0);
    close_range(socket + 1, ~0U, 0);
    prctl(PR_SET_NAME, "st-spy-parser");
    reset_signals();
    scmp_filter_ctx filter = make_filter();
    if (!filter || !drop_privileges() || write(socket, "", 1) != 1)
        _exit(1);

    for (;;) {
        int fds[MAX_PASSED_FDS] = {-1, -1, -1};
        size_t count = receive_fds(socket, fds);
        if (count == 0)
            _exit(0);
        if (fork() == 0) {
            close(socket);
            if (seccomp_load(filter) == 0)
                answer_requests(fds[0], fds[1], fds[2]);
            _exit(0);
        }
        for (size_t i = 0; i < count; i++)
            close(fds[i]);
    }
}
