/* Readings of a VM's counters as bytes: each is its difference from the one before. Times keep their milliseconds. */
#pragma once

#include "cog/counters.h"
#include "daemon/store/varint.h"
#include "util/array.h"

struct readings {
    ARRAY(struct counter_reading) all;
};

/* Start with a zeroed `previous`, which becomes `reading`. */
void reading_write(struct buffer *bytes, struct counter_reading *previous, const struct counter_reading *reading);

/* Turns `reading` into the next one. Returns false at the end, and where the bytes make no sense. */
bool reading_read(struct byte_reader *bytes, struct counter_reading *reading);
