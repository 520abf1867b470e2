/* The page's static files. They hold nothing of any user's, so they need no token. */
#include "daemon/serve/reply.h"
#include "daemon/serve/routes.h"
#include "util/web_files.h"

#include <errno.h>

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

int route_get_page(struct request *request)
{
    const char *folder = request->service->web_dir, *asked = request->argument;
    if (!folder && strcmp(asked, "/") == 0)
        return error_set(&request->error, -ENOENT,
                         "this st-spyd has no page, since it was built without npm; install npm, run 'scripts/setup' "
                         "and build again. The API and st-spyctl work without it");

    AUTO_FREE char *path = xasprintf("%s%s", asked, *asked && asked[strlen(asked) - 1] == '/' ? "index.html" : "");
    struct stat status;
    int fd = folder ? web_file_open(folder, path, &status) : -1;
    if (fd < 0)
        return error_set(&request->error, -ENOENT, "there is no file or route %.100s; the page is at /", asked);
    int result = reply_file(request, web_content_type(path), fd, status.st_size);
    reply_header(request, "Content-Security-Policy", "%s; script-src %s", page_policy, script_sources_of(path));
    return result;
}
