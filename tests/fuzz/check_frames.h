/* What must hold of decoded frames, whatever they were decoded from. */
#pragma once

#include "cog/bytecodes.h"
#include "cog/names.h"

void check_frames(const struct cog_frames *walked);

/* Whatever is known of a spot must be the start of an instruction of the block that it names. */
void check_spot(const struct cog_code *code, const struct cog_blocks *blocks, struct cog_spot spot);
