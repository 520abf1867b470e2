/* Turns samples into the blocks of one segment. Quick enough for a sink's callback. */
#pragma once

#include "daemon/model/sample.h"
#include "daemon/store/block.h"

struct encoder;

/* Times are rounded down to `time_unit_ns`, or left out if that is 0. */
struct encoder *encoder_new(uint64_t time_unit_ns);
void encoder_free(struct encoder *encoder);

void encoder_add(struct encoder *encoder, const struct sample *sample);

/* The samples added since the last cut. */
const struct block *encoder_block(const struct encoder *encoder);

/* Gives that block away, and starts the next. */
struct block encoder_cut(struct encoder *encoder);

/* About what it holds for the length of the segment. */
size_t encoder_memory(const struct encoder *encoder);
