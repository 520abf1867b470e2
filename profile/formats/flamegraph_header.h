/* The top of a flamegraph: its title, the facts of the recording, and the legend of its colours. */
#pragma once

#include "profile/call_tree.h"

#include <stdio.h>

enum {
    FLAMEGRAPH_WIDTH = 1200,
    FLAMEGRAPH_MARGIN = 16,
};

/* As 0xRRGGBB: a hue for the kind, and a shade that the methods of one class share. */
unsigned flamegraph_colour(const struct profile_frame *frame);

unsigned flamegraph_header_height(const struct profile *profile);
void flamegraph_write_header(const struct profile *profile, const struct call_tree *tree, const char *title, FILE *out);
