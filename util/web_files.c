#include "util/web_files.h"

#include "util/memory.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

char *web_folder_holding(const char *part)
{
    /* From a folder of the build, and from PREFIX/bin/ or PREFIX/sbin/. */
    static const char *const places[] = {"../web/site", "../share/st-spy/web"};
    AUTO_FREE char *program = realpath("/proc/self/exe", NULL);
    const char *beside = program ? dirname(program) : NULL;
    for (size_t i = 0; beside && i < COUNT_OF(places); i++) {
        AUTO_FREE char *place = xasprintf("%s/%s/%s", beside, places[i], part);
        AUTO_FREE char *index = xasprintf("%s/index.html", place);
        if (access(index, R_OK) == 0)
            return realpath(place, NULL);
    }
    return NULL;
}

/* Links inside the folder are followed: whoever installed the program made them. */
int web_file_open(const char *folder, const char *path, struct stat *status)
{
    if (path[0] != '/' || strstr(path, "/."))
        return -1;
    AUTO_FREE char *whole_path = xasprintf("%s%s", folder, path);
    AUTO_CLOSE int fd = open(whole_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, status) < 0 || !S_ISREG(status->st_mode) || fcntl(fd, F_SETFL, 0) < 0)
        return -1;
    return take_fd(&fd);
}

const char *web_content_type(const char *path)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".mjs", "text/javascript; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".txt", "text/plain; charset=utf-8"},
        {".json", "application/json"},
        {".map", "application/json"},
        {".wasm", "application/wasm"},
        {".svg", "image/svg+xml"},
        {".png", "image/png"},
        {".ico", "image/x-icon"},
        {".woff2", "font/woff2"},
        {".ttf", "font/ttf"},
    };
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < COUNT_OF(types); i++) {
        if (strcmp(ending, types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}
