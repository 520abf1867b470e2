#include "client/browser.h"

#include "client/caller.h"
#include "client/signals.h"
#include "util/memory.h"
#include "util/quote.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

/* The browser reads the file some time after its opener has returned. */
#define FILE_LIFETIME_S 30

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *write_redirect(const char *url)
{
    char *path = xasprintf("%s/st-spy-open-XXXXXX.html", variable("TMPDIR") ? variable("TMPDIR") : "/tmp");
    int fd = mkostemps(path, strlen(".html"), O_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file) {
        free(path);
        return NULL;
    }
    fputs("<!DOCTYPE html><title>st-spy</title><meta http-equiv=\"refresh\" content=\"0;url=", file);
    quote_write_xml(file, url);
    fputs("\">\n", file);
    fclose(file);
    return path;
}

/* Exits with 0 once the browser is started, and leaves a process behind that removes the file. */
__attribute__((noreturn)) static void run_opener(const char *url)
{
    signals_restore();
    setsid();
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; null >= 0 && fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    closefrom(STDERR_FILENO + 1);
    char *path = caller_become() == 0 ? write_redirect(url) : NULL;
    if (!path)
        _exit(EXIT_FAILURE);

    char *argv[] = {xstrdup(variable("BROWSER") ? variable("BROWSER") : "xdg-open"), xasprintf("file://%s", path),
                    NULL};
    bool has_started = posix_spawnp(&(pid_t){0}, argv[0], NULL, NULL, argv, environ) == 0;
    pid_t remover = has_started ? fork() : -1;
    if (remover == 0)
        sleep(FILE_LIFETIME_S);
    if (remover <= 0)
        unlink(path);
    _exit(has_started ? EXIT_SUCCESS : EXIT_FAILURE);
}

bool browser_open(const char *url)
{
    if (!variable("BROWSER") && !variable("DISPLAY") && !variable("WAYLAND_DISPLAY"))
        return false;
    pid_t pid = fork();
    if (pid == 0)
        run_opener(url);
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}
