/* Sends a profile in one of the formats, from a recording or from history. */
#pragma once

#include "daemon/record/recording.h"
#include "daemon/serve/request.h"
#include "daemon/serve/target_parameters.h"
#include "profile/format.h"

#define FILTER_PARAMETERS "focus ignore keep hide smalltalk_only hide_native fold_recursion skip_shared_callers invert"
#define DOWNLOAD_PARAMETERS "format by detail full_filenames nolineno without_source merge_lanes " FILTER_PARAMETERS

/* The details that the filters' patterns see. A route adds it; no caller may. */
#define SEEN_DETAILS_PARAMETER "seen_details"

struct download {
    const struct format *format;
    struct format_options options;
    bool names_details; /* otherwise a recording is sent with all of its own */
    const char *method; /* if set, the reply is that method's annotation, and the format is not used */
    /* If set, a recording is sent as the new profile that this makes of it. */
    struct profile *(*rewrite)(struct recording *recording, const void *context);
    const void *rewrite_context;
};

/* If `format` is not NULL, it is used in place of the request's parameter of that name. */
int download_parse(struct download *download, struct request *request, const struct format *format);

/* The recording must have stopped. The reply takes a reference of its own. */
int download_recording(const struct download *download, struct request *request, struct recording *recording);

/* Takes the profile over. */
int download_profile(const struct download *download, struct request *request, struct profile *profile);

/* The call tree in JSON, for the page. It is not a file format, so `formats` does not list it. */
extern const struct format call_tree_format;
