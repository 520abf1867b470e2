/* Turns samples into the blocks of one segment. Quick enough for a sink's callback. */
#pragma once

#include "daemon/model/sample.h"
#include "daemon/store/block.h"

struct encoder;
struct segment_methods;

/* Times are rounded down to `time_unit_ns`, or left out if that is 0. */
struct encoder *encoder_new(uint64_t time_unit_ns);
void encoder_free(struct encoder *encoder);

/* Before the first sample: also keeps each Smalltalk frame's receiver and block, and the innermost one's pc. `methods`
 * gives their methods numbers; without it, a frame's `method` must be such a number already. */
void encoder_keep_details(struct encoder *encoder, struct segment_methods *methods);

void encoder_add(struct encoder *encoder, const struct sample *sample);

/* The open block: the samples added since the last encoder_cut(). */
const struct block *encoder_block(const struct encoder *encoder);

/* Hands the open block to the caller, and starts the next. */
struct block encoder_cut(struct encoder *encoder);

/* An estimate of the memory that the encoder holds until its segment ends. */
size_t encoder_memory(const struct encoder *encoder);
