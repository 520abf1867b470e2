/* Counts the details that a profile's frames should have and lack. */
#pragma once

#include "profile/profile.h"

/* Adds a note for each detail and reason, with its share of the Smalltalk frames of all samples. */
void detail_notes_add(struct profile *profile);
