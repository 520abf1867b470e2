#include "daemon/serve/folders.h"

#include "util/memory.h"

#include <errno.h>
#include <libgen.h>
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

char *folder_of_page(void)
{
    /* From build/daemon/, and from PREFIX/bin/ or PREFIX/sbin/. */
    static const char *const places[] = {"../web/site", "../share/st-spy/web"};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *beside = program ? dirname(program) : NULL;
    for (size_t i = 0; beside && i < COUNT_OF(places); i++) {
        AUTO_FREE char *place = xasprintf("%s/%s", beside, places[i]);
        if (folder_check_page(place) == 0)
            return realpath(place, NULL);
    }
    return NULL;
}
