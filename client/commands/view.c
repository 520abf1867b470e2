#include "client/command.h"
#include "client/detail_option.h"
#include "client/export.h"
#include "client/inputs.h"
#include "client/viewer.h"
#include "profile/summary.h"

static const struct option_spec view_options[] = {
    {"by", 0, "KEYS", "split the lanes by process or cpu; with --merge-lanes, also by vm or thread"},
    {"merge-lanes", 0, NULL, "one lane for all VMs and threads"},
    {0},
};

static int load(struct viewer *viewer, const struct arguments *arguments, struct format_options options,
                struct error *error)
{
    struct profile *profile;
    int result =
        inputs_read(&profile, arguments, arguments->operands, arguments->operand_count, &options.details, error);
    if (result < 0)
        return result;
    AUTO_FREE char *title = inputs_title(profile, arguments);
    options.title = title;
    result = format_write(viewer->format, profile, &options, viewer->profile, error);
    size_t vm_count;
    free(profile_vms(profile, &vm_count));
    if (vm_count > 1 && !options.merge_lanes)
        log_info("the viewer shows one of the %zu VMs at a time; --merge-lanes adds them up", vm_count);
    profile_free(profile);
    return result;
}

static int run(const struct arguments *arguments)
{
    struct export export;
    struct viewer viewer = {0};
    struct error error;
    int status = EXIT_SUCCESS;
    if (inputs_check(arguments, &error) < 0 || export_parse(&export, arguments, &error) < 0 ||
        viewer_parse(&viewer, arguments, &error) < 0)
        status = command_misused(&error);
    else if (viewer_prepare(&viewer, &error) < 0 || load(&viewer, arguments, export.options, &error) < 0 ||
             viewer_serve(&viewer, stdout, &error) < 0)
        status = command_failed(&error);
    viewer_free(&viewer);
    return status;
}

const struct command view_command = {
    .name = "view",
    .summary = "Open saved profiles in speedscope or the Firefox Profiler; nothing is uploaded",
    .synopsis = "FILE... [OPTION]...",
    .operands = OPERANDS_WORDS,
    .options = {viewer_options, view_options, input_options, sample_type_options, detail_options, filter_options},
    .details = INPUTS_HELP "\nExamples:\n"
                           "  st-spyctl view shop.speedscope.json\n"
                           "  st-spyctl view shop.pprof --viewer firefox --smalltalk-only\n",
    .run = run,
};
