/* The top of a flamegraph: its title, the facts of the recording, and the legend of its colours. */
#pragma once

#include "profile/diff.h"

#include <stdio.h>

enum {
    FLAMEGRAPH_WIDTH = 1200,
    FLAMEGRAPH_MARGIN = 16,
};

/* As 0xRRGGBB: a hue for the kind, and a shade that the methods of one class share. */
unsigned flamegraph_colour(const struct profile_frame *frame);

/* Red for a share that grew and blue for one that shrank, the stronger the greater their ratio. */
unsigned flamegraph_change_colour(double before, double after);

/* `diff` is NULL for a single profile. */
unsigned flamegraph_header_height(const struct profile *profile, const struct diff *diff);
void flamegraph_write_header(const struct profile *profile, const struct call_tree *tree, const struct diff *diff,
                             const char *title, FILE *out);
