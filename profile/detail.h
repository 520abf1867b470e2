/* The keys of --detail, and how they show in a frame's name: `[2] in Big(Shape)>>area (line 5)`. */
#pragma once

#include "profile/pattern.h"
#include "profile/profile.h"
#include "util/buffer.h"
#include "util/log.h"

/* Reads a list such as "receiver,line", or "all" or "none". NULL leaves `details` as it is. Returns 0 or -EINVAL. */
int details_parse(enum frame_detail *details, const char *text, struct error *error);

struct details_text {
    char text[48];
};

/* What details_parse() reads: "receiver,line", or "none". */
struct details_text details_format(enum frame_detail details);

/* Appends the frame's name with those of `details` that it has. Only Smalltalk frames have any. */
void detail_append_name(struct buffer *name, const struct profile_frame *frame, enum frame_detail details);

/* The reverse, where there is only a name. Moves its details into the frame's fields, and returns which it found. The
 * frame's texts may then lie in `texts`. */
enum frame_detail detail_read_name(struct profile_frame *frame, struct buffer *texts);

/* A plain name without its "[] in ". */
const char *method_of_frame_name(const char *name);

/* Tries the name with each subset of `shown`, so that showing more does not stop a pattern from matching. */
bool pattern_matches_frame(const struct pattern *pattern, const struct profile_frame *frame, enum frame_detail shown);
