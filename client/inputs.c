#include "client/inputs.h"

#include "client/output.h"
#include "client/signals.h"
#include "profile/detail.h"
#include "profile/merge.h"
#include "profile/read.h"
#include "profile/summary.h"

#include <errno.h>

const struct option_spec input_options[] = {
    {"rate", 'r', "HZ", "the rate of files that do not say, such as raw ones"},
    {0},
};

const struct option_spec sample_type_options[] = {
    {"sample-type", 0, "NAME", "which values of a pprof file to read, such as alloc_space"},
    {0},
};

int inputs_check(const struct arguments *arguments, struct error *error)
{
    uint32_t rate = 0;
    if (arguments->operand_count == 0)
        return error_set(error, -EINVAL, "say which file to read; - is standard input");
    if (arguments_number(arguments, "rate", &rate, error) < 0)
        return -EINVAL;
    return rate > READ_MOST_RATE_HZ ? error_set(error, -EINVAL, "--rate may be at most %d", READ_MOST_RATE_HZ) : 0;
}

static void check_details(const struct profile *profile, const struct arguments *arguments, const char *path,
                          enum frame_detail *details)
{
    enum frame_detail lacking = details_lacking(*details, profile->details);
    if (lacking)
        log_warning("%s lacks the detail %s; record with --detail, in pprof or speedscope", path,
                    details_format(lacking).text);
    else if (!*details && profile->details && !arguments_have(arguments, "detail"))
        log_info("%s has more to show with --detail %s", path, details_format(profile->details).text);
    *details &= profile->details;
}

static int read_one(struct profile **result, const struct arguments *arguments, const char *path,
                    enum frame_detail *details, struct error *error)
{
    const char *sample_type = arguments_value(arguments, "sample-type");
    struct read_options options = {sample_type,
                                   .finds_details_in_names = !details || arguments_have(arguments, "detail")};
    int code = profile_read_file(result, path, &options, error);
    if (code < 0)
        return code;
    struct profile *profile = *result;
    uint64_t total = profile_summarize(profile).total;
    if (sample_type && !profile->sample_type)
        log_warning("%s is not pprof, so --sample-type does not apply to it", path);
    if (total == 0)
        log_warning("%s holds no samples", path);
    if (details)
        check_details(profile, arguments, path, details);
    if (profile->mode == PROFILE_CPU && !profile->rate_hz)
        arguments_number(arguments, "rate", &profile->rate_hz, NULL);
    if (!profile_can_hold(profile, (double)total))
        return error_set(error, -ERANGE, "at that --rate, %.200s would last for centuries", path);
    return 0;
}

int inputs_read(struct profile **result, const struct arguments *arguments, char *const *paths, int count,
                enum frame_detail *details, struct error *error)
{
    struct profile *sum = NULL;
    int code = read_one(&sum, arguments, paths[0], details, error);
    enum frame_detail shared = code == 0 ? sum->details : 0;
    for (int i = 1; i < count && code == 0; i++) {
        struct profile *next = NULL;
        struct error cause;
        code = read_one(&next, arguments, paths[i], details, error);
        shared &= code == 0 ? next->details : 0;
        if (code == 0 && profile_merge(sum, next, &cause) < 0)
            code = error_set(error, -EINVAL, "cannot merge %.200s: %s", paths[i], cause.message);
        profile_free(next);
    }
    if (code < 0) {
        profile_free(sum);
        return code;
    }
    if (!details && sum->details != shared)
        log_warning("not every file has the detail %s, so it is left out", details_format(sum->details & ~shared).text);
    /* A frame that was written without its receiver would pass for one of the method's own class. */
    sum->details = details ? sum->details : shared;
    *result = sum;
    return 0;
}

int write_result(const char *path, int (*write)(void *context, FILE *out, struct error *error), void *context,
                 struct error *error)
{
    struct output *output = NULL;
    FILE *out = NULL;
    signals_catch();
    int code = output_new(&output, path ? path : "-", error);
    if (code == 0)
        code = output_begin(output, &out, error);
    if (code == 0)
        code = write(context, out, error);
    /* The output knows best why a write failed. */
    if (code == 0 || (out && ferror(out)))
        code = output_commit(output, error);
    output_free(output);
    return code == -EPIPE ? 0 : code;
}

char *inputs_title(const struct profile *profile, const struct arguments *arguments)
{
    size_t vm_count;
    free(profile_vms(profile, &vm_count));
    const char *first = arguments->operands[0];
    if (vm_count > 0 || strcmp(first, "-") == 0)
        return NULL;
    if (arguments->operand_count == 1)
        return xstrdup(basename(first));
    return xasprintf("%s and %d more", basename(first), arguments->operand_count - 1);
}
