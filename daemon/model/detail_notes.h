/* Counts the details that a profile's frames should have and lack. */
#pragma once

#include "profile/profile.h"

/* Adds a note for each detail and reason, with its share of the Smalltalk frames that should have it. The rare
 * ones share a note. With `only_of_texts`, what the samples themselves lack is left for the caller to explain. */
void detail_notes_add(struct profile *profile, bool only_of_texts);
