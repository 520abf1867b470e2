/* Gives frames their lines for `top` and `dump`, which cannot wait long for a text, and says why some have none. */
#pragma once

#include "daemon/symbolize/sources.h"

/* Set the first two, and leave the rest zeroed. */
struct live_frames {
    enum frame_detail details;
    bool hides_passing_pcs; /* a frame whose text may yet be read gets an unknown line, and not its pc */
    /* By the reason. That of COG_LISTED is for a pc to which the text gives no line. */
    struct lineless {
        char *method; /* the first by the alphabet, so that a note that is made again and again stays the same */
        bool has_others;
    } lineless[COG_LISTING_FAULT_COUNT];
};

/* As listing_place_frame(), but a block has no number while its text may yet be read and give it another. */
void live_frames_place(struct live_frames *frames, const struct cog_listing *listing, struct profile_frame *frame);

/* A sentence to free, or NULL if that reason held for no frame. */
char *live_frames_note(const struct live_frames *frames, enum cog_listing_fault fault);

void live_frames_clear(struct live_frames *frames);
