#include "daemon/daemon.h"
#include "daemon/unit_folders.h"

#include <errno.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

enum {
    EXIT_USAGE = 2,
    FOLDER_CHECK_MS = 2000,
};

/* Blocked before any thread starts, so that all inherit the mask. */
static void block_stop_signals(sigset_t *signals)
{
    sigemptyset(signals);
    sigaddset(signals, SIGINT);
    sigaddset(signals, SIGTERM);
    /* Under nohup it stays ignored. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(signals, SIGHUP);
    sigprocmask(SIG_BLOCK, signals, NULL);
}

static void prepare_process(void)
{
    /* A client that has gone, or a file that may not grow, is an error to handle. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* Other users must be able to reach the socket. What is secret gets a mode of its own. */
    umask(022);
    /* Setting this stops the C library from raising it, and with it the amount of freed memory that it keeps. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    /* Each VM and each connection takes a few descriptors. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

/* A private daemon also ends with its standard input, so that it cannot outlive a client that was killed. */
static int wait_for_stop(int signal_fd, bool watches_input, const struct unit_folders *folders, struct error *error)
{
    struct pollfd events[] = {{.fd = signal_fd, .events = POLLIN},
                              {.fd = watches_input ? STDIN_FILENO : -1, .events = POLLIN}};
    while (unit_folders_check(folders, error) == 0) {
        if (poll(events, COUNT_OF(events), folders->count ? FOLDER_CHECK_MS : -1) <= 0)
            continue;
        struct signalfd_siginfo received;
        if (events[0].revents && read(signal_fd, &received, sizeof received) == sizeof received) {
            log_info("stopping on SIG%s", sigabbrev_np((int)received.ssi_signo));
            return 0;
        }
        char ignored[256];
        if (events[1].revents && read(STDIN_FILENO, ignored, sizeof ignored) <= 0)
            return 0;
    }
    return -ENOENT;
}

static int run(const struct options *options, struct error *error)
{
    log_set_verbose(options->verbose);
    log_set_quiet(options->is_private && !options->verbose);
    prepare_process();
    sigset_t signals;
    block_stop_signals(&signals);
    AUTO_CLOSE int signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (signal_fd < 0)
        return error_set(error, -errno, "cannot make a signalfd: %s", strerror(errno));

    struct daemon *daemon;
    int result = daemon_start(&daemon, options, error);
    if (result < 0)
        return result;
    struct unit_folders folders;
    unit_folders_open(&folders, options);
    result = wait_for_stop(signal_fd, options->is_private, &folders, error);
    unit_folders_close(&folders);
    daemon_stop(daemon);
    return result;
}

int main(int argc, char **argv)
{
    struct options options;
    struct error error;
    int status = EXIT_SUCCESS;
    if (options_parse(&options, argc, argv, &error) < 0)
        status = EXIT_USAGE;
    else if (options.wants_help)
        options_print_help(stdout);
    else if (options.wants_version)
        puts("st-spyd " ST_SPY_VERSION);
    else if (options.only_check)
        options_print(&options, stdout);
    else if (run(&options, &error) < 0)
        status = EXIT_FAILURE;

    if (status != EXIT_SUCCESS)
        log_error("%s", error.message);
    options_free(&options);
    return status;
}
