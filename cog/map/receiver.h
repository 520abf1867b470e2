/* Proves where the register in which Cog passes a receiver still holds it. */
#pragma once

#include "cog/map/machine.h"

/* Sets the bit of each offset where an instruction starts, and every path to it leaves the receiver there.
 * A block is entered with its closure in that register. */
void mark_held_receiver(const struct machine_method *method, bool is_block, u8 *bits);
