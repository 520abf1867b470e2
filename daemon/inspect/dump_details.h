/* Gives a dump its `detailed_frames`, and the notes on them. */
#pragma once

#include "daemon/model/dump.h"
#include "daemon/model/sample.h"
#include "daemon/symbolize/sources.h"

/* Set the first three, and leave the rest zeroed. Without details, its functions do nothing. */
struct dump_details {
    struct dump *dump;
    enum frame_detail details;
    struct vm_sources *sources; /* held, or NULL */

    struct map number_by_serial;         /* an index into the next two, plus 1 */
    ARRAY(struct profile_frame) frames;  /* the different ones */
    ARRAY(struct method_source *) texts; /* held */
};

/* Call it for each of the dump's frames, in their order. Equal serials must mean equal details, and the frame's texts
 * must last until the end. */
void dump_details_add(struct dump_details *details, const struct sample_frame *frame);

/* Waits some seconds for the methods' texts, spells the names, and frees what `details` holds. */
void dump_details_finish(struct dump_details *details);
