/* Frames and tracks as bytes. Equal ones give equal bytes, so they can be interned as such. */
#pragma once

#include "daemon/store/varint.h"
#include "profile/profile.h"

enum record_type {
    RECORD_FRAME,
    RECORD_TRACK,
};

/* These replace what `record` held. Its first byte is its type. */
void record_write_frame(struct buffer *record, const struct profile_frame *frame);
void record_write_track(struct buffer *record, const struct profile_track *track);

/* These read what follows the type. The texts point into the record. */
bool record_read_frame(struct byte_reader *record, struct profile_frame *frame);
bool record_read_track(struct byte_reader *record, struct profile_track *track);
