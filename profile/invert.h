#pragma once

#include "profile/profile.h"

/* Inverted stacks share next to nothing, so each costs its whole depth. */
#define INVERT_MOST_FRAMES 1000000

/* A new profile whose stacks start at their innermost frames. Where they would hold more than INVERT_MOST_FRAMES
 * frames together, the deepest end in [truncated], and a note says so. */
struct profile *profile_inverted(const struct profile *profile);
