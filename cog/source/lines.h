/* Gives every instruction a line, once the landmarks have theirs. A push goes with the landmark that takes its value,
 * and a jump with the conditional that it is part of. The rest go with what ran just before. */
#pragma once

#include "cog/source/outline.h"

void cog_spread_lines(struct cog_outline *outline, struct cog_listing *listing);
