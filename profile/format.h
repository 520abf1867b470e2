/* The table of output formats. A format is one file in profile/formats/ and one row in format.c. */
#pragma once

#include "profile/filter.h"
#include "profile/group.h"
#include "profile/profile.h"
#include "util/log.h"

#include <stdio.h>

/* A zeroed struct gives the defaults. */
struct format_options {
    struct group_keys by;
    enum frame_detail details; /* those to show, of the profile's */
    bool full_filenames;       /* whole paths of sources and libraries, not their last part */
    bool no_line_numbers;      /* of native frames */
    bool without_source;       /* leaves the methods' texts out of a profile with lines */
    bool merge_lanes;          /* one lane, in which the keys of `by` are root frames */
    const char *title;         /* NULL names the profile after its VMs */
    struct profile_filter filter;
};

struct format {
    const char *name;
    const char *endings[4]; /* with the dot; the first is the one for a new file; ends at NULL */
    const char *content_type;
    const char *summary;     /* a few words for --help */
    bool needs_sample_times; /* it has lanes in time, so samples must not be merged before it is written */
    bool has_fractions;      /* of samples; the other formats get them rounded */
    void (*write)(const struct profile *profile, const struct format_options *options, FILE *out);
};

/* The first is the default. */
extern const struct format formats[];
extern const size_t format_count;

/* Returns NULL for an unknown name, with a message that lists the known ones. */
const struct format *format_by_name(const char *name, struct error *error);

/* The format whose ending matches the most of `path`, disregarding a last ".gz"; or NULL. */
const struct format *format_by_path(const char *path);

/* Streams the profile through the filter and flushes `out`. Returns 0 or a negative errno. */
int format_write(const struct format *format, const struct profile *profile, const struct format_options *options,
                 FILE *out, struct error *error);
