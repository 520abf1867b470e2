/* Feeds any bytes to the readers. What they accept must go through every writer and filter, and keep its total and its
 * details in the formats that can be read back. */
#include "profile/annotate.h"
#include "profile/detail.h"
#include "profile/diff.h"
#include "profile/read.h"
#include "profile/summary.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static double in_units(const struct profile *profile)
{
    return (double)profile_summarize(profile).total / (double)profile_weight_of_one(profile);
}

static void write_and_read_back(const struct profile *profile, const struct format *format,
                                const struct format_options *options)
{
    AUTO_FREE char *bytes = NULL;
    size_t size;
    FILE *out = open_memstream(&bytes, &size);
    int result = format_write(format, profile, options, out, NULL);
    fclose(out);
    assert(result == 0);
    /* Nanoseconds are read as doubles, which are exact only so far. */
    uint64_t total = profile_summarize(profile).total;
    if ((strcmp(format->name, "pprof") != 0 && strcmp(format->name, "speedscope") != 0) || total > 1000000)
        return;
    struct profile *again;
    result = profile_read(&again, bytes, size, NULL, NULL);
    assert(result == 0);
    double change = in_units(again) - in_units(profile), most = profile->decimals ? 1 : 0;
    assert(change >= -most && change <= most);
    assert(again->details == (profile->details & options->details));
    profile_free(again);
}

static void compare_with_itself(const struct profile *profile, const struct format_options *options)
{
    struct diff diff;
    if (diff_build(&diff, (const struct profile *[]){profile, profile}, (const char *[]){"a", "b"}, options, NULL) < 0)
        return;
    for (size_t i = 0; i < diff.tree.nodes.count; i++)
        assert(diff.sides[DIFF_BEFORE].nodes.items[i].total == diff.sides[DIFF_AFTER].nodes.items[i].total);
    diff_free(&diff);
}

static void annotate_a_method(const struct profile *profile, const struct format_options *options, size_t choice)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    struct error error = {0};
    FILE *out = open_memstream(&text, &size);
    const char *name = profile->frames.count ? profile->frames.items[choice % profile->frames.count].name : "";
    int result = annotate_write_json(profile, name, options, out, &error);
    fclose(out);
    assert(result == 0 ? size > 0 : size == 0 && *error.message);
    for (size_t i = 0; i < size; i++)
        assert((unsigned char)text[i] >= ' ' || text[i] == '\n');
}

/* Whatever is taken for details must spell the same name again. */
static void read_as_name(const uint8_t *bytes, size_t size)
{
    AUTO_BUFFER struct buffer line = {0}, texts = {0}, spelled = {0};
    buffer_append(&line, bytes, size);
    line.data[strcspn(line.data, ";\n")] = '\0';
    struct profile_frame frame = {.name = line.data};
    enum frame_detail found = detail_read_name(&frame, &texts);
    detail_append_name(&spelled, &frame, found);
    assert(strcmp(spelled.data, line.data) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    read_as_name(bytes, size);
    struct profile *profile;
    struct error error = {0};
    struct read_options reading = {size % 7 == 0 ? "samples" : NULL, .finds_details_in_names = size % 5 != 0};
    if (profile_read(&profile, bytes, size, &reading, &error) < 0) {
        assert(*error.message);
        return 0;
    }
    struct format_options options = {.details = size % 3 ? DETAIL_ALL : size / 3 % (DETAIL_ALL + 1),
                                     .merge_lanes = size & 16,
                                     .filter = {.smalltalk_only = size & 1,
                                                .fold_recursion = size & 2,
                                                .invert = size & 4,
                                                .hide_native = size & 32,
                                                .skip_shared_callers = size & 64}};
    if (size & 8)
        group_keys_parse(&options.by, "vm,thread,process,cpu", NULL);
    for (size_t i = 0; i < format_count; i++)
        write_and_read_back(profile, &formats[i], &options);
    compare_with_itself(profile, &options);
    annotate_a_method(profile, &options, size);
    profile_free(profile);
    return 0;
}
