/* What must hold of decoded frames, whatever they were decoded from. */
#pragma once

#include "cog/names.h"

void check_frames(const struct cog_frames *walked);
