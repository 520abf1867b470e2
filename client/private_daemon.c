#include "client/private_daemon.h"

#include "client/signals.h"
#include "util/clock.h"
#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <linux/capability.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#define PROGRAM "st-spyd"
#define START_PATIENCE_NS (60 * NS_PER_S)
#define STOP_PATIENCE_NS (10 * NS_PER_S)

enum {
    POLL_MS = 5
};

bool private_daemon_is_possible(void)
{
    return geteuid() == 0 || prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_IS_SET, CAP_BPF, 0, 0) == 1;
}

/* It will run as root, and a folder such as /tmp lets anyone put a file beside ours. */
static bool is_owned_like_us(const char *path)
{
    struct stat own, found;
    return stat("/proc/self/exe", &own) == 0 && lstat(path, &found) == 0 &&
           (found.st_uid == 0 || found.st_uid == own.st_uid);
}

/* Beside this program, in the build tree, or in sbin. The bare name leaves it to PATH. */
static char *find_program(void)
{
    static const char *const places[] = {".", "../daemon", "../sbin"};
    AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
    for (size_t i = 0; own && i < COUNT_OF(places); i++) {
        AUTO_FREE char *folder = xasprintf("%.*s/%s", (int)(strrchr(own, '/') - own), own, places[i]);
        char *path = xasprintf("%s/" PROGRAM, folder);
        if (is_owned_like_us(folder) && is_owned_like_us(path) && access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return xstrdup(PROGRAM);
}

static int spawn(struct private_daemon *daemon, char *socket_path, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(error, -errno, "cannot make a pipe: %s", strerror(errno));
    AUTO_CLOSE int its_end = ends[0];
    AUTO_CLOSE int our_end = ends[1];

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, its_end, STDIN_FILENO);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

    AUTO_FREE char *program = find_program();
    char *argv[] = {program, "--private", "--socket", socket_path, NULL};
    pid_t pid;
    int code = posix_spawnp(&pid, program, &files, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    if (code != 0)
        return error_set(error, -code,
                         "no daemon is running, and %s cannot be started: %s; install it beside st-spyctl or on PATH",
                         program, strerror(code));
    daemon->pid = pid;
    daemon->lifeline = take_fd(&our_end);
    return 0;
}

static bool has_ended(const struct private_daemon *daemon)
{
    return waitpid(daemon->pid, NULL, WNOHANG) != 0;
}

/* A socket's file exists a moment before it accepts connections. */
static bool is_listening(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return probe >= 0 && connect(probe, (const struct sockaddr *)&address, sizeof address) == 0;
}

static int wait_for_socket(struct private_daemon *daemon, const char *path, struct error *error)
{
    uint64_t deadline = monotonic_ns() + START_PATIENCE_NS;
    while (!is_listening(path) || (daemon->socket_file = open(path, O_PATH | O_CLOEXEC)) < 0) {
        if (has_ended(daemon))
            return error_set(error, -ESRCH, "no daemon is running, and a private " PROGRAM " failed to start");
        if (signals_ask_to_abort())
            return error_set(error, -EINTR, "interrupted");
        if (monotonic_ns() > deadline)
            return error_set(error, -ETIMEDOUT, "a private " PROGRAM " was started, but does not answer");
        signals_sleep(POLL_MS);
    }
    snprintf(daemon->socket_path, sizeof daemon->socket_path, "/proc/self/fd/%d", daemon->socket_file);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status __attribute__((unused)),
                        int type __attribute__((unused)), struct FTW *place __attribute__((unused)))
{
    remove(path);
    return 0;
}

int private_daemon_start(struct private_daemon *daemon, struct error *error)
{
    *daemon = (struct private_daemon){.lifeline = -1, .socket_file = -1};
    char in_tmp[] = "/tmp/st-spyctl-XXXXXX", in_run[] = "/run/st-spyctl-XXXXXX";
    const char *folder = mkdtemp(in_tmp);
    if (!folder && !(folder = mkdtemp(in_run)))
        return error_set(error, -errno, "cannot make a folder in /tmp or /run for a private daemon: %s",
                         strerror(errno));

    AUTO_FREE char *path = xasprintf("%s/socket", folder);
    int result = spawn(daemon, path, error);
    if (result == 0)
        result = wait_for_socket(daemon, path, error);
    /* The descriptor still leads to the socket, and nothing is left behind if this process is killed. */
    nftw(folder, remove_entry, 2, FTW_DEPTH | FTW_PHYS);
    return result;
}

void private_daemon_stop(struct private_daemon *daemon)
{
    if (!daemon->pid)
        return;
    close(daemon->lifeline);
    if (daemon->socket_file >= 0)
        close(daemon->socket_file);
    for (uint64_t deadline = monotonic_ns() + STOP_PATIENCE_NS; !has_ended(daemon); signals_sleep(POLL_MS)) {
        if (monotonic_ns() > deadline) {
            kill(daemon->pid, SIGKILL);
            break;
        }
    }
    daemon->pid = 0;
}
