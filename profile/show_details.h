/* The step that puts details into frames' names, where filters and writers find them. */
#pragma once

#include "profile/profile.h"

/* A copy with only those of `details` that the profile has, and a note of the others; or NULL where that would change
 * nothing. A frame that shows a detail has a `plain_name`, and one with a line has a `file` that stands for its
 * method's text. Versions of a method that have the same text become one. */
struct profile *profile_showing(const struct profile *profile, enum frame_detail details);

/* Whether it is a note that counts the frames which lack a detail, and none that it names is among `shown`. */
bool is_note_on_other_detail(const struct profile_label *label, enum frame_detail shown);

/* The note, with what details_format() gives. */
#define LACKS_DETAILS_NOTE "The profile was not recorded with --detail %s."

/* What follows the share, in the note on [new ?]. */
#define UNKNOWN_CLASS_NOTE "% of the bytes are of objects whose class could not be told."
