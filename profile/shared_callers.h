/* The chain of callers that nearly all samples share, such as an image's start-up code and event loop.
 *
 * From the top, the chain follows the heaviest callee for as long as that holds 80% of all samples. Its last frame
 * is where the profile branches, and so is not skipped. The page finds the chain by the same rule. */
#pragma once

#include "profile/profile.h"

/* After their number, this ends the name of the frame that stands for the skipped ones. */
#define SHARED_CALLERS_SUFFIX " shared callers]"

/* How many frames would be skipped: 0 if the chain is short. */
uint32_t shared_callers_count(const struct profile *profile);

/* Replaces those frames by one, and adds a note. A branch that leaves the chain hangs below that frame, and a sample
 * that ends within the chain keeps its innermost frame, so no own time moves. */
void shared_callers_skip(struct profile *profile);
