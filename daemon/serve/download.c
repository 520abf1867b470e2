#include "daemon/serve/download.h"

#include "daemon/model/sample_counts.h"
#include "daemon/serve/reply.h"
#include "profile/annotate.h"
#include "profile/detail.h"
#include "profile/show_details.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/duration.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>

struct transfer {
    struct download download;
    const struct profile *profile;
    struct profile *own_profile; /* one of these two keeps `profile` alive */
    struct recording *recording;
};

static int parse_filter(struct profile_filter *filter, const struct parameters *parameters, struct error *error)
{
    for (enum filter_pattern which = 0; which < FILTER_PATTERN_COUNT; which++) {
        const char *pattern = parameter_text(parameters, filter_pattern_name(which));
        if (pattern && filter_add_pattern(filter, which, pattern, error) < 0)
            return -EINVAL;
    }
    if (parameter_flag(parameters, "smalltalk_only", &filter->smalltalk_only, error) < 0 ||
        parameter_flag(parameters, "hide_native", &filter->hide_native, error) < 0 ||
        parameter_flag(parameters, "skip_shared_callers", &filter->skip_shared_callers, error) < 0 ||
        parameter_flag(parameters, "fold_recursion", &filter->fold_recursion, error) < 0)
        return -EINVAL;
    return parameter_flag(parameters, "invert", &filter->invert, error);
}

int download_parse(struct download *download, struct request *request, const struct format *format)
{
    const struct parameters *parameters = &request->parameters;
    const char *name = parameter_text(parameters, "format"), *by = parameter_text(parameters, "by");
    struct error *error = &request->error;
    if (!format)
        format = name ? format_by_name(name, error) : &formats[0];
    *download = (struct download){.format = format,
                                  .names_details = parameter_text(parameters, "detail"),
                                  .method = parameter_text(parameters, "method")};
    /* What a scraper gets goes on to a server that others read. */
    download->options.without_source = strcmp(request->path, "/debug/pprof/profile") == 0;
    if (!format ||
        details_parse_with_class(&download->options.details, parameter_text(parameters, "detail"), error) < 0 ||
        (by && group_keys_parse(&download->options.by, by, error) < 0) ||
        parameter_flag(parameters, "full_filenames", &download->options.full_filenames, error) < 0 ||
        parameter_flag(parameters, "merge_lanes", &download->options.merge_lanes, error) < 0 ||
        parameter_flag(parameters, "without_source", &download->options.without_source, error) < 0 ||
        parameter_flag(parameters, "nolineno", &download->options.no_line_numbers, error) < 0)
        return -EINVAL;
    enum frame_detail seen = DETAIL_ALL;
    details_parse_with_class(&seen, parameter_text(parameters, SEEN_DETAILS_PARAMETER), NULL);
    download->options.filter.unseen_details = DETAIL_ALL & ~seen;
    return parse_filter(&download->options.filter, parameters, error);
}

static int write_transfer(FILE *out, void *context)
{
    const struct transfer *transfer = context;
    return format_write(transfer->download.format, transfer->profile, &transfer->download.options, out, NULL);
}

static void release_transfer(struct transfer *transfer)
{
    profile_free(transfer->own_profile);
    recording_unref(transfer->recording);
    /* A download is when the daemon uses the most memory, so give that back to the system. */
    malloc_trim(0);
}

static void free_transfer(void *context)
{
    release_transfer(context);
    free(context);
}

static void add_time_header(struct request *request, const char *name, uint64_t ns)
{
    reply_header(request, name, "%llu.%03llu", ns / NS_PER_S, ns % NS_PER_S / NS_PER_MS);
}

/* The other counts are those of what was sampled, which is more than a filtered file holds. */
static void add_totals(struct request *request, const struct profile *profile, const struct format_options *options)
{
    uint64_t total = profile_summarize(profile).total,
             left = filter_total(&options->filter, &options->by, options->details, profile);
    reply_header(request, "St-Spy-Total", "%" PRIu64, total);
    reply_header(request, "St-Spy-Filtered-Total", "%" PRIu64, left);
    if (left != total && profile->mode == PROFILE_WALL)
        reply_header(request, "St-Spy-Note", "The filters leave %s of %s.", duration_format(left * NS_PER_US).text,
                     duration_format(total * NS_PER_US).text);
    else if (left != total)
        reply_header(request, "St-Spy-Note", "The filters leave %s of %s %s.", count_format(left).text,
                     count_format(total).text, profile_unit_name(profile->mode));
}

static void add_headers(struct request *request, const struct profile *profile, const struct download *download)
{
    const struct format *format = download->format;
    struct sample_counts counts = sample_counts_of(profile);
    reply_header(request, "St-Spy-Samples", "%" PRIu64, counts.taken);
    reply_header(request, "St-Spy-Lost", "%" PRIu64, counts.lost);
    reply_header(request, "St-Spy-Incomplete", "%" PRIu64, counts.incomplete);
    reply_header(request, "St-Spy-Truncated", "%" PRIu64, counts.truncated);
    reply_header(request, "St-Spy-Unit", "%s", profile_unit_name(profile->mode));
    reply_header(request, "St-Spy-Rate", "%u", profile->rate_hz);
    add_time_header(request, "St-Spy-From", profile->start_ns);
    add_time_header(request, "St-Spy-To", profile->end_ns);
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) == 0 && !is_note_on_other_detail(label, download->options.details))
            reply_header(request, "St-Spy-Note", "%s", label->value);
    }
    enum frame_detail lacking = details_lacking(download->options.details, profile->details);
    if (lacking)
        reply_header(request, "St-Spy-Note", LACKS_DETAILS_NOTE, details_format(lacking).text);
    add_totals(request, profile, &download->options);
    if (!format->endings[0])
        return;
    char start[32];
    time_t seconds = (time_t)(profile->start_ns / NS_PER_S);
    strftime(start, sizeof start, "%Y%m%dT%H%M%SZ", gmtime_r(&seconds, &(struct tm){0}));
    reply_header(request, "Content-Disposition", "attachment; filename=\"st-spy-%s%s\"", start, format->endings[0]);
}

/* It is small, and may turn out to be an error, so it is not streamed. */
static int send_annotation(struct request *request, const struct transfer *transfer)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return error_set(&request->error, -ENOMEM, "out of memory");
    int result = request_begin_query(request)
                     ?: annotate_write_json(transfer->profile, transfer->download.method, &transfer->download.options,
                                            out, &request->error);
    if (fclose(out) != 0 && result == 0)
        result = error_set(&request->error, -ENOMEM, "out of memory");
    if (result == 0)
        return reply_text(request, 200, "application/json", text);
    free(text);
    return result;
}

static int send_transfer(struct request *request, struct transfer *transfer)
{
    if (transfer->download.method) {
        int result = send_annotation(request, transfer);
        release_transfer(transfer);
        return result;
    }
    if (!transfer->download.names_details)
        transfer->download.options.details = transfer->profile->details;
    struct reply_stream stream = {transfer->download.format->content_type, write_transfer, free_transfer,
                                  xmemdup(transfer, sizeof *transfer)};
    int result = reply_stream(request, &stream);
    if (result == 0)
        add_headers(request, transfer->profile, &transfer->download);
    return result;
}

static struct profile *rewritten(const struct download *download, struct recording *recording)
{
    struct profile *copy = download->rewrite(recording, download->rewrite_context);
    copy->details = recording_profile(recording)->details;
    return copy;
}

int download_recording(const struct download *download, struct request *request, struct recording *recording)
{
    /* The copy takes memory, which is what a query stands for. */
    if (download->rewrite)
        return request_begin_query(request) ?: download_profile(download, request, rewritten(download, recording));
    return send_transfer(request, &(struct transfer){.download = *download,
                                                     .profile = recording_profile(recording),
                                                     .recording = recording_ref(recording)});
}

int download_profile(const struct download *download, struct request *request, struct profile *profile)
{
    return send_transfer(request,
                         &(struct transfer){.download = *download, .profile = profile, .own_profile = profile});
}
