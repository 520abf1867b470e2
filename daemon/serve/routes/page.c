/* The page's static files. They hold nothing of any user's, so they need no token. */
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

/* Styles may be inline because the flamegraph and chart libraries write theirs into the document. */
static const char page_policy[] =
    "default-src 'none'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self'; "
    "connect-src 'self' blob:; manifest-src 'self'; frame-src 'self'; frame-ancestors 'self'; base-uri 'none'; "
    "form-action 'none'";

/* speedscope compiles WebAssembly of its own as it loads a profile. */
static const char *script_sources_of(const char *path)
{
    static const char viewer[] = "/speedscope/";
    return strncmp(path, viewer, strlen(viewer)) == 0 ? "'self' 'wasm-unsafe-eval'" : "'self'";
}

static const char *content_type_of(const char *path)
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

/* Links inside the folder are followed: whoever installed the daemon made them. */
static int open_in_folder(const char *folder, const char *path, struct stat *status)
{
    if (path[0] != '/' || strstr(path, "/."))
        return -1;
    AUTO_FREE char *whole_path = xasprintf("%s%s", folder, path);
    AUTO_CLOSE int fd = open(whole_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || fstat(fd, status) < 0 || !S_ISREG(status->st_mode) || fcntl(fd, F_SETFL, 0) < 0)
        return -1;
    return take_fd(&fd);
}

int route_get_page(struct request *request)
{
    const char *folder = request->service->web_dir, *asked = request->argument;
    if (!folder && strcmp(asked, "/") == 0)
        return error_set(&request->error, -ENOENT,
                         "this st-spyd has no page, since it was built without npm; install npm, run 'scripts/setup' "
                         "and build again. The API and st-spyctl work without it");

    AUTO_FREE char *path = xasprintf("%s%s", asked, *asked && asked[strlen(asked) - 1] == '/' ? "index.html" : "");
    struct stat status;
    int fd = folder ? open_in_folder(folder, path, &status) : -1;
    if (fd < 0)
        return error_set(&request->error, -ENOENT, "there is no file or route %.100s; the page is at /", asked);
    int result = reply_file(request, content_type_of(path), fd, status.st_size);
    reply_header(request, "Content-Security-Policy", "%s; script-src %s", page_policy, script_sources_of(path));
    return result;
}
