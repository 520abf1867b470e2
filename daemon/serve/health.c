#include "daemon/serve/health.h"

#include "daemon/serve/tokens.h"
#include "daemon/store/history.h"

#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

enum {
    /* About what it takes to examine one process. */
    NEEDED_DESCRIPTORS = 8
};

static int check_descriptors(const struct service *service __attribute__((unused)), struct error *error)
{
    int fds[NEEDED_DESCRIPTORS], count = 0;
    while (count < NEEDED_DESCRIPTORS && (fds[count] = eventfd(0, EFD_CLOEXEC)) >= 0)
        count++;
    int failure = count < NEEDED_DESCRIPTORS ? errno : 0;
    while (count > 0)
        close(fds[--count]);
    if (!failure)
        return 0;
    return error_set(error, -failure, "the daemon cannot open more files (%s), and so finds no new VM; raise its limit",
                     strerror(failure));
}

static int check_parser(const struct service *service, struct error *error)
{
    return engine_check_parser(service->engine, error);
}

static int check_sampling(const struct service *service, struct error *error)
{
    return engine_check_loop(service->engine, error);
}

static int check_history(const struct service *service, struct error *error)
{
    return service->history ? history_check(service->history, error) : 0;
}

static int check_tokens(const struct service *service, struct error *error)
{
    return service->tokens ? tokens_check(service->tokens, error) : 0;
}

static int check_socket(const struct service *service, struct error *error)
{
    struct stat file;
    if (lstat(service->socket_path, &file) == 0)
        return 0;
    return error_set(error, -errno, "the socket %s is gone: %m", service->socket_path);
}

static const struct {
    const char *name;
    int (*check)(const struct service *service, struct error *error);
} parts[HEALTH_PART_COUNT] = {
    [HEALTH_DESCRIPTORS] = {"descriptors", check_descriptors},
    [HEALTH_PARSER] = {"parser", check_parser},
    [HEALTH_SAMPLING] = {"sampling", check_sampling},
    [HEALTH_HISTORY] = {"history", check_history},
    [HEALTH_TOKENS] = {"tokens", check_tokens},
    [HEALTH_SOCKET] = {"socket", check_socket},
};

const char *health_part_name(enum health_part part)
{
    return parts[part].name;
}

void health_check(const struct service *service, struct health *health)
{
    *health = (struct health){0};
    for (enum health_part part = 0; part < HEALTH_PART_COUNT; part++) {
        struct error error;
        if (parts[part].check(service, &error) < 0) {
            health->is_failing = true;
            health->problems[part] = error;
        }
    }
}
