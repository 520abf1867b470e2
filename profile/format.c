#include "profile/format.h"

#include "profile/formats/writers.h"
#include "profile/merge.h"
#include "profile/roots.h"
#include "profile/summary.h"

#include <errno.h>
#include <strings.h>

#define JSON "application/json"
#define TEXT "text/plain; charset=utf-8"

const struct format formats[] = {
    {"flamegraph", {".svg"}, "image/svg+xml", "an SVG with zoom and search", false, true, flamegraph_write},
    {"speedscope", {".speedscope.json", ".json"}, JSON, "for speedscope", true, true, speedscope_write},
    {"raw", {".folded", ".raw", ".collapsed"}, TEXT, "folded stacks", false, true, raw_write},
    {"chrometrace", {".trace.json", ".chrometrace.json"}, JSON, "for Perfetto", true, false, chrometrace_write},
    {"firefox", {".firefox.json"}, JSON, "for the Firefox Profiler", true, false, firefox_write},
    {"cpuprofile", {".cpuprofile"}, JSON, "V8's CPU profile", true, false, cpuprofile_write},
    {"pprof", {".pprof", ".pb", ".prof"}, "application/octet-stream", "for go tool pprof", false, false, pprof_write},
    {"text", {".txt"}, TEXT, "the hottest methods, and a call tree", false, true, text_write},
};

const size_t format_count = COUNT_OF(formats);

const struct format *format_by_name(const char *name, struct error *error)
{
    AUTO_BUFFER struct buffer known = {0};
    for (size_t i = 0; i < format_count; i++) {
        if (strcasecmp(name, formats[i].name) == 0)
            return &formats[i];
        buffer_printf(&known, "%s%s", i ? ", " : "", formats[i].name);
    }
    error_set(error, -EINVAL, "there is no format '%.60s'; the formats are %s", name, known.data);
    return NULL;
}

static bool ends_with(const char *path, size_t length, const char *ending)
{
    size_t size = strlen(ending);
    return size <= length && strncasecmp(path + length - size, ending, size) == 0;
}

const struct format *format_by_path(const char *path)
{
    size_t length = strlen(path);
    if (ends_with(path, length, ".gz"))
        length -= strlen(".gz");

    const struct format *best = NULL;
    size_t best_size = 0;
    for (size_t i = 0; i < format_count; i++) {
        for (const char *const *ending = formats[i].endings; *ending; ending++) {
            if (strlen(*ending) > best_size && ends_with(path, length, *ending)) {
                best = &formats[i];
                best_size = strlen(*ending);
            }
        }
    }
    return best;
}

int format_write(const struct format *format, const struct profile *profile, const struct format_options *options,
                 FILE *out, struct error *error)
{
    /* A report needs the stacks both ways up, so it filters for itself. */
    struct profile *filtered =
        format->write == text_write ? NULL : filter_apply(&options->filter, &options->by, options->details, profile);
    if (profile->decimals && !format->has_fractions) {
        struct profile *rounded = profile_rounded(filtered ? filtered : profile);
        profile_free(filtered);
        filtered = rounded;
    }
    if (options->merge_lanes && format->needs_sample_times) {
        struct profile *rooted = profile_with_roots(filtered ? filtered : profile, &options->by);
        profile_add_note(rooted, "The lanes are merged: samples of the same moment follow one another, and delay "
                                 "the later ones.");
        profile_free(filtered);
        filtered = rooted;
    }
    errno = 0;
    format->write(filtered ? filtered : profile, options, out);
    profile_free(filtered);
    if (fflush(out) == 0 && !ferror(out))
        return 0;
    int code = errno ? errno : EIO;
    return error_set(error, -code, "cannot write the profile: %s", strerror(code));
}
