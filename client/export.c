#include "client/export.h"

#include "client/detail_option.h"
#include "client/query.h"

#include <ctype.h>
#include <errno.h>
#include <time.h>

const struct option_spec export_options[] = {
    {"output", 'o', "FILE", "where to write; - is standard output, and .gz compresses"},
    {"format", 'f', "FORMAT", "default: by the file's ending, else flamegraph"},
    {"by", 0, "KEYS", "split by any of vm, thread, process and cpu, with commas"},
    {"threads", 't', NULL, "the same as --by thread"},
    {"merge-lanes", 0, NULL, "one lane for all VMs and threads, in the formats that have lanes"},
    {"full-filenames", 0, NULL, "show the whole paths of sources and libraries"},
    {"nolineno", 0, NULL, "leave out the line numbers of native frames"},
    {"without-source", 0, NULL, "with --detail line, leave the methods' text out of the file"},
    {0},
};

const struct option_spec filter_options[] = {
    {"focus", 0, "PATTERN", "only the samples with such a frame: text, with * | ^ and $"},
    {"ignore", 0, "PATTERN", "leave out the samples with such a frame"},
    {"keep", 0, "PATTERN", "only such frames"},
    {"hide", 0, "PATTERN", "leave out such frames; their time goes to their callers"},
    {"smalltalk-only", 0, NULL, "only Smalltalk frames"},
    {"hide-native", 0, NULL, "leave out native frames, but not markers such as [scavenge] and [waiting]"},
    {"fold-recursion", 0, NULL, "show one turn of each recursion"},
    {"skip-shared-callers", 0, NULL, "one frame for the long chain of callers that 80% of the samples share"},
    {"invert", 0, NULL, "start stacks at their innermost frames"},
    {0},
};

static int parse_filter(struct profile_filter *filter, const struct arguments *arguments, struct error *error)
{
    filter->smalltalk_only = arguments_have(arguments, "smalltalk-only");
    filter->hide_native = arguments_have(arguments, "hide-native");
    filter->fold_recursion = arguments_have(arguments, "fold-recursion");
    filter->skip_shared_callers = arguments_have(arguments, "skip-shared-callers");
    filter->invert = arguments_have(arguments, "invert");
    ARRAY_FOREACH (option, &arguments->options) {
        for (enum filter_pattern which = 0; which < FILTER_PATTERN_COUNT; which++) {
            if (strcmp(option->spec->name, filter_pattern_name(which)) == 0 &&
                filter_add_pattern(filter, which, option->value, error) < 0)
                return -EINVAL;
        }
    }
    return 0;
}

int export_parse(struct export *export, const struct arguments *arguments, struct error *error)
{
    *export = (struct export){
        .path = arguments_value(arguments, "output"),
        .options.merge_lanes = arguments_have(arguments, "merge-lanes"),
        .options.full_filenames = arguments_have(arguments, "full-filenames"),
        .options.without_source = arguments_have(arguments, "without-source"),
        .options.no_line_numbers = arguments_have(arguments, "nolineno") || arguments_have(arguments, "function"),
    };
    ARRAY_FOREACH (option, &arguments->options) {
        if (strcmp(option->spec->name, "threads") == 0)
            group_keys_add(&export->options.by, GROUP_THREAD);
        if (strcmp(option->spec->name, "by") == 0 && group_keys_parse(&export->options.by, option->value, error) < 0)
            return -EINVAL;
    }

    const char *name = arguments_value(arguments, "format");
    if (name && !(export->format = format_by_name(name, error)))
        return -EINVAL;
    if (!export->format && export->path)
        export->format = format_by_path(export->path);
    if (!export->format)
        export->format = &formats[0];
    return detail_option_parse_with_class(&export->options.details, arguments, error)
               ?: parse_filter(&export->options.filter, arguments, error);
}

void export_add_to_query(const struct export *export, struct buffer *query)
{
    query_add(query, "format", export->format->name);
    query_add(query, "merge_lanes", export->options.merge_lanes ? "1" : NULL);
    query_add(query, "full_filenames", export->options.full_filenames ? "1" : NULL);
    query_add(query, "nolineno", export->options.no_line_numbers ? "1" : NULL);
    query_add(query, "without_source", export->options.without_source ? "1" : NULL);
    detail_add_to_query(export->options.details, query);
    export_add_filter_to_query(&export->options, query);
}

void export_add_filter_to_query(const struct format_options *options, struct buffer *query)
{
    AUTO_BUFFER struct buffer keys = {0};
    for (uint32_t i = 0; i < options->by.count; i++)
        buffer_printf(&keys, "%s%s", i ? "," : "", group_key_name(options->by.keys[i]));
    query_add(query, "by", keys.data);

    const struct profile_filter *filter = &options->filter;
    for (enum filter_pattern which = 0; which < FILTER_PATTERN_COUNT; which++)
        query_add(query, filter_pattern_name(which), *filter->patterns[which] ? filter->patterns[which] : NULL);
    query_add(query, "smalltalk_only", filter->smalltalk_only ? "1" : NULL);
    query_add(query, "hide_native", filter->hide_native ? "1" : NULL);
    query_add(query, "fold_recursion", filter->fold_recursion ? "1" : NULL);
    query_add(query, "skip_shared_callers", filter->skip_shared_callers ? "1" : NULL);
    query_add(query, "invert", filter->invert ? "1" : NULL);
}

char *export_default_path(const struct export *export, const char *subject)
{
    AUTO_BUFFER struct buffer stem = {0};
    for (const char *at = basename(subject); *at && stem.size < 60; at++) {
        if (isalnum((unsigned char)*at) || (stem.size > 0 && strchr("._-", *at)))
            buffer_append(&stem, at, 1);
    }
    char time_text[32];
    struct tm local;
    strftime(time_text, sizeof time_text, "%Y-%m-%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &local));
    buffer_printf(&stem, "%s-%s", stem.size ? "" : "profile", time_text);

    char *path = xasprintf("%s%s", stem.data, export->format->endings[0]);
    for (int number = 2; access(path, F_OK) == 0; number++) {
        free(path);
        path = xasprintf("%s-%d%s", stem.data, number, export->format->endings[0]);
    }
    return path;
}
