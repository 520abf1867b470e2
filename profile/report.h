/* Reports in plain text. The `text` format is the first of them. */
#pragma once

#include "profile/call_tree.h"
#include "profile/format.h"

#define REPORT_DEFAULT_ROWS 20
#define REPORT_DEFAULT_LEAST_SHARE 0.01

struct report_options {
    uint32_t rows;            /* of each table */
    double least_share;       /* of the branches that the tree shows, from 0 to 1 */
    const char *method;       /* a name or a pattern: its callers and callees replace the tables and the tree */
    uint32_t *shared_callers; /* if set, gets the number of callers at the top of the tree that could be skipped */
};

/* Applies the options' filter; `invert` turns the tree alone. Returns 0, or writes nothing and fails where `method`
 * matches no name or several. */
int report_write(const struct profile *profile, const struct format_options *options,
                 const struct report_options *report, FILE *out, struct error *error);

/* For other reports. */
void report_write_notes(const struct profile *profile, FILE *out);
void report_write_name(const struct profile_frame *frame, FILE *out);
void report_write_rest(size_t count, uint32_t rows, FILE *out);
