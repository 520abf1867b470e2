/* The keys of --detail, and how they show in a frame's name: `[2] in Big(Shape)>>area (line 5)`. */
#pragma once

#include "profile/pattern.h"
#include "profile/profile.h"
#include "util/buffer.h"
#include "util/log.h"

/* Reads a list such as "receiver,line", or "all" or "none". NULL leaves `details` as it is. Returns 0 or -EINVAL. */
int details_parse(enum frame_detail *details, const char *text, struct error *error);

/* The same where objects may be counted. It takes "class" too, and "all" includes that. */
int details_parse_with_class(enum frame_detail *details, const char *text, struct error *error);

/* Those that were asked for, and are not available. Who asks for all does not miss the class. */
enum frame_detail details_lacking(enum frame_detail asked, enum frame_detail available);

#define CLASS_NEEDS_OBJECTS                                                                                            \
    "the detail 'class' names what was allocated, so it needs 'record' in alloc or retained mode"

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

/* Whether it is the frame of DETAIL_CLASS, such as [new Array]. */
bool is_name_of_new_object(const char *name);
bool frame_is_new_object(const struct profile_frame *frame);

/* A plain name without its "[] in ". */
const char *method_of_frame_name(const char *name);

/* Tries the name with each subset of `shown`, so that showing more does not stop a pattern from matching. */
bool pattern_matches_frame(const struct pattern *pattern, const struct profile_frame *frame, enum frame_detail shown);
