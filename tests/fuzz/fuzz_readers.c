/* Feeds any bytes to the readers. What they accept must go through every writer and filter, and keep its total in the
 * formats that can be read back. */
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

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct profile *profile;
    struct error error = {0};
    if (profile_read(&profile, bytes, size, size % 7 == 0 ? "samples" : NULL, &error) < 0) {
        assert(*error.message);
        return 0;
    }
    struct format_options options = {.merge_lanes = size & 16,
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
    profile_free(profile);
    return 0;
}
