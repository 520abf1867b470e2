/* Frames, tracks and classes as bytes. Equal ones give equal bytes, so they can be interned as such. */
#pragma once

#include "daemon/store/varint.h"
#include "profile/profile.h"

enum definition_type {
    DEFINITION_FRAME,
    DEFINITION_TRACK,
    DEFINITION_CLASS, /* of a receiver */
};

/* These replace what `definition` held. Its first byte is its type. */
void definition_write_frame(struct buffer *definition, const struct profile_frame *frame);
void definition_write_track(struct buffer *definition, const struct profile_track *track);
void definition_write_class(struct buffer *definition, const char *name);

/* These read what follows the type. The texts point into the definition. */
bool definition_read_frame(struct byte_reader *definition, struct profile_frame *frame);
bool definition_read_track(struct byte_reader *definition, struct profile_track *track);
bool definition_read_class(struct byte_reader *definition, const char **name);
