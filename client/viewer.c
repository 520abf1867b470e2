#include "client/viewer.h"

#include "client/browser.h"
#include "client/caller.h"
#include "client/file_server.h"
#include "client/signals.h"
#include "util/web_files.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

#define FIREFOX_ORIGIN "https://profiler.firefox.com"
#define STOP_CHECK_MS 200

const struct option_spec viewer_options[] = {
    {"viewer", 0, "NAME", "speedscope (the default), or firefox for the Firefox Profiler"},
    {"port", 0, "PORT", "the viewer's port on 127.0.0.1, as for a tunnel (default: a free one)"},
    {0},
};

static bool is_firefox(const struct viewer *viewer)
{
    return strcmp(viewer->format->name, "firefox") == 0;
}

int viewer_parse(struct viewer *viewer, const struct arguments *arguments, struct error *error)
{
    const char *name = arguments_value(arguments, "viewer") ?: "speedscope";
    if (strcmp(name, "speedscope") != 0 && strcmp(name, "firefox") != 0)
        return error_set(error, -EINVAL, "there is no viewer '%.60s'; the viewers are speedscope and firefox", name);
    viewer->format = format_by_name(name, error);
    if (arguments_number(arguments, "port", &viewer->port, error) < 0)
        return -EINVAL;
    return viewer->port > UINT16_MAX ? error_set(error, -EINVAL, "--port may be at most %d", UINT16_MAX) : 0;
}

int viewer_prepare(struct viewer *viewer, struct error *error)
{
    if (!is_firefox(viewer) && !(viewer->folder = web_folder_holding("speedscope")))
        return error_set(error, -ENOENT,
                         "this st-spyctl has no speedscope, since it was built without npm; install npm, run "
                         "'scripts/setup' and build again, or use --viewer firefox");
    int fd = memfd_create("profile", MFD_CLOEXEC);
    if (fd < 0 || !(viewer->profile = fdopen(fd, "w")))
        return error_set(error, -errno, "cannot keep the profile in memory: %s", strerror(errno));
    return 0;
}

void viewer_free(struct viewer *viewer)
{
    free(viewer->folder);
    if (viewer->profile)
        fclose(viewer->profile);
}

static char *link_for(const struct viewer *viewer, const struct file_server *server)
{
    if (is_firefox(viewer))
        return xasprintf(FIREFOX_ORIGIN "/from-url/http%%3A%%2F%%2F127.0.0.1%%3A%u%%2F%s%%2F" SERVED_PROFILE_NAME,
                         server->port, server->secret);
    return xasprintf("http://127.0.0.1:%u/%s/index.html#profileURL=" SERVED_PROFILE_NAME, server->port, server->secret);
}

/* Not those of client/signals.h, which may already have seen the Ctrl-C that ended a recording. */
static volatile sig_atomic_t should_stop;

static void on_stop(int number __attribute__((unused)))
{
    should_stop = true;
}

static void catch_stops(void)
{
    signals_restore();
    signal(SIGINT, on_stop);
    signal(SIGTERM, on_stop);
}

int viewer_serve(struct viewer *viewer, FILE *out, struct error *error)
{
    if (fflush(viewer->profile) != 0)
        return error_set(error, -errno, "cannot keep the profile in memory: %s", strerror(errno));
    catch_stops();

    struct file_server server = {.port = viewer->port,
                                 .folder = viewer->folder,
                                 .profile_fd = fileno(viewer->profile),
                                 .allowed_origin = is_firefox(viewer) ? FIREFOX_ORIGIN : NULL};
    int result = caller_become();
    result = result < 0 ? error_set(error, result, "cannot give up root: %s", strerror(-result))
                        : file_server_start(&server, error);
    if (result == 0) {
        AUTO_FREE char *link = link_for(viewer, &server);
        fprintf(out, "%s\n", link);
        fflush(out);
        log_info("%s; the profile stays on this host, and Ctrl-C stops serving it",
                 browser_open(link) ? "opened in the browser" : "open this link in a browser");
        while (!should_stop)
            signals_sleep(STOP_CHECK_MS);
        file_server_stop(&server);
    }
    return result;
}
