/* The options that say how a profile is written, and where. */
#pragma once

#include "client/arguments.h"
#include "profile/format.h"

extern const struct option_spec export_options[];
/* export_parse() reads these too, and `detail_options`. */
extern const struct option_spec filter_options[];

struct export
{
    const char *path; /* NULL where none was given */
    const struct format *format;
    struct format_options options;
};

int export_parse(struct export *export, const struct arguments *arguments, struct error *error);

/* For a profile that the daemon writes. */
void export_add_to_query(const struct export *export, struct buffer *query);
/* Only the filter, and the keys that it sees. */
void export_add_filter_to_query(const struct format_options *options, struct buffer *query);

/* A name that is free in the current folder, from `subject` and the time. To be freed. */
char *export_default_path(const struct export *export, const char *subject);
