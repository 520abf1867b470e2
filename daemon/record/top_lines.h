/* Gives the frames of top's slices their lines and block numbers, and remembers why some had none. */
#pragma once

#include "daemon/record/note_list.h"
#include "daemon/symbolize/sources.h"

/* A zeroed struct is empty. */
struct top_lines {
    struct {
        char *text;
        uint64_t slice_end_ns; /* of the last slice for which it held */
    } notes[COG_LISTING_FAULT_COUNT];
};

/* Waits a moment for the texts, which are by frame id. It changes the slice's frames in place, so none can be added
 * afterwards. */
void top_lines_place(struct top_lines *lines, struct profile *slice, struct method_source *const *texts,
                     uint64_t end_ns);

/* Adds those of the slices that ended after that time. */
void top_lines_add_notes(const struct top_lines *lines, uint64_t since_ns, note_list *notes);

void top_lines_free(struct top_lines *lines);
