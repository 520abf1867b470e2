#include "daemon/unit_folders.h"

#include "util/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

static bool has_read_only_parent(const char *path)
{
    AUTO_FREE char *copy = xstrdup(path);
    return access(dirname(copy), W_OK) != 0 && errno == EROFS;
}

static void add_if_used(struct unit_folders *folders, const char *variable, const char *used)
{
    const char *path = getenv(variable);
    if (!path || !used || strncmp(used, path, strlen(path)) != 0 || !strchr("/", used[strlen(path)]) ||
        !has_read_only_parent(path))
        return;
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0)
        folders->items[folders->count++] = (struct unit_folder){path, fd};
}

void unit_folders_open(struct unit_folders *folders, const struct options *options)
{
    folders->count = 0;
    add_if_used(folders, "STATE_DIRECTORY", options->state_dir);
    add_if_used(folders, "RUNTIME_DIRECTORY", options->socket);
}

void unit_folders_close(struct unit_folders *folders)
{
    while (folders->count)
        close(folders->items[--folders->count].fd);
}

static bool is_gone(const struct unit_folder *folder)
{
    struct stat held, named;
    if (stat(folder->path, &named) != 0)
        return errno == ENOENT;
    return fstat(folder->fd, &held) == 0 && (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

int unit_folders_check(const struct unit_folders *folders, struct error *error)
{
    for (size_t i = 0; i < folders->count; i++) {
        if (is_gone(&folders->items[i]))
            return error_set(error, -ENOENT,
                             "%s was deleted or moved, and the unit lets only systemd make it again; stopping, to be "
                             "restarted",
                             folders->items[i].path);
    }
    return 0;
}
