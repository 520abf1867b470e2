#include "daemon/serve/folders.h"

#include "util/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

int folder_make(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT)
        return -errno;
    AUTO_FREE char *above = xstrdup(path);
    for (char *slash = above; *slash && (slash = strchr(slash + 1, '/')) && slash[strspn(slash, "/")]; *slash = '/') {
        *slash = '\0';
        if (mkdir(above, 0755) < 0 && errno != EEXIST)
            return -errno;
    }
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

int folder_check_page(const char *folder)
{
    AUTO_FREE char *index = xasprintf("%s/index.html", folder);
    return access(index, R_OK) == 0 ? 0 : -errno;
}
