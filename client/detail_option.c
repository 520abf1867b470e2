#include "client/detail_option.h"

#include "client/query.h"

#include <errno.h>

const struct option_spec detail_options[] = {
    {"detail", 0, "KEYS", "any of receiver, block, line and (of allocations) class, with commas, or all"},
    {0},
};

static int parse_each(enum frame_detail *details, const struct arguments *arguments, typeof(details_parse) *parse,
                      struct error *error)
{
    *details = 0;
    ARRAY_FOREACH (option, &arguments->options) {
        if (option->spec != detail_options)
            continue;
        enum frame_detail more = 0;
        if (parse(&more, option->value, error) < 0)
            return -EINVAL;
        *details = more ? *details | more : 0;
    }
    return 0;
}

int detail_option_parse(enum frame_detail *details, const struct arguments *arguments, struct error *error)
{
    return parse_each(details, arguments, details_parse, error);
}

int detail_option_parse_with_class(enum frame_detail *details, const struct arguments *arguments, struct error *error)
{
    return parse_each(details, arguments, details_parse_with_class, error);
}

void detail_add_to_query(enum frame_detail details, struct buffer *query)
{
    if (details)
        query_add(query, "detail", details_format(details).text);
}
