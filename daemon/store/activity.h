/* Sample counts over time, kept beside the stacks so that a timeline need not decode them. */
#pragma once

#include "daemon/store/varint.h"
#include "util/array.h"

struct activity_slot {
    uint64_t index; /* steady time: in seconds for a block, in minutes for a segment */
    uint64_t samples, gc_samples;
};

/* The slots are mostly in order of time, and an index may occur twice. A zeroed list is empty. */
struct activity {
    ARRAY(struct activity_slot) slots;
};

void activity_add(struct activity *activity, struct activity_slot slot);
void activity_write(const struct activity *activity, struct buffer *bytes);

/* Start with a zeroed `slot`. Returns false at the end. */
bool activity_read(struct byte_reader *bytes, struct activity_slot *slot);
