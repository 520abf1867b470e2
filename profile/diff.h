/* Two profiles in one call tree. They are compared by shares, which scales them to equal totals. */
#pragma once

#include "profile/call_tree.h"
#include "profile/format.h"

enum diff_side {
    DIFF_BEFORE,
    DIFF_AFTER,
    DIFF_SIDES,
};

/* A side's whole weight, in the trees. */
#define DIFF_WHOLE 1000000000

struct diff {
    struct profile *both;
    char *descriptions[DIFF_SIDES];
    struct call_tree tree; /* with the sum of the two sides */
    /* The same nodes with the weights of one side. They borrow the tree's names. */
    struct call_tree sides[DIFF_SIDES];
    bool counts_bytes;
};

/* Applies the options' filter and keys to both. Fails, with nothing to free, where a side has no samples or the two
 * count things that do not compare. */
int diff_build(struct diff *diff, const struct profile *const profiles[DIFF_SIDES], const char *const names[DIFF_SIDES],
               const struct format_options *options, struct error *error);
void diff_free(struct diff *diff);

/* A weight of one side, or a difference of two, in percent. */
double diff_percent(int64_t weight);

void diff_write_table(const struct diff *diff, uint32_t rows, FILE *out);
void diff_write_flamegraph(const struct diff *diff, const struct format_options *options, FILE *out);
