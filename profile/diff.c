#include "profile/diff.h"

#include "profile/merge.h"
#include "profile/report.h"
#include "profile/summary.h"
#include "profile/tally.h"

#include <errno.h>

/* What would be shown as 0.0. */
#define LEAST_CHANGE (DIFF_WHOLE / 2000)

static const char *const side_titles[DIFF_SIDES] = {"Before", "After"};

/* Rounding the running sum keeps every subtree of equal profiles equal. */
static void weigh_side(struct diff *diff, enum diff_side side, const uint32_t *nodes, size_t from, size_t to)
{
    struct call_tree *tree = &diff->sides[side];
    *tree = (struct call_tree){.names = diff->tree.names};
    ARRAY_FOREACH (node, &diff->tree.nodes) {
        ARRAY_PUSH(&tree->nodes, *node);
        tree->nodes.items[tree->nodes.count - 1].self = tree->nodes.items[tree->nodes.count - 1].total = 0;
    }
    uint64_t total = 0, sum = 0, scaled_sum = 0;
    for (size_t i = from; i < to; i++) {
        tree->nodes.items[nodes[i]].self += diff->both->samples.items[i].weight;
        total += diff->both->samples.items[i].weight;
    }
    for (size_t i = tree->nodes.count; i-- > 1 && total > 0;) {
        struct call_node *node = &tree->nodes.items[i];
        sum += node->self;
        node->self = (uint64_t)((__uint128_t)sum * DIFF_WHOLE / total) - scaled_sum;
        scaled_sum += node->self;
        node->total += node->self;
        tree->nodes.items[node->parent].total += node->total;
    }
}

static int add_side(struct diff *diff, enum diff_side side, const struct profile *original, const char *name,
                    const struct profile_filter *filter, const struct format_options *options, struct error *error)
{
    struct profile *filtered = filter_apply(filter, &options->by, options->details, original);
    const struct profile *profile = filtered ? filtered : original;
    AUTO_FREE char *facts = profile_describe(profile);
    diff->descriptions[side] = xasprintf("%s: %s · %s", side_titles[side], profile_text(diff->both, name), facts);
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) == 0)
            profile_add_label(diff->both, label->key, label->value);
    }
    profile_append(diff->both, profile);
    bool is_empty = profile_summarize(profile).total == 0;
    profile_free(filtered);
    if (is_empty)
        return error_set(error, -ENODATA, "%.200s has no samples%s, so there are no shares to compare", name,
                         filter_is_set(filter) ? " that pass the filters" : "");
    return 0;
}

static bool is_time(const struct profile *profile)
{
    return profile->mode == PROFILE_WALL || strcmp(profile->sample_type, "cpu") == 0;
}

int diff_build(struct diff *diff, const struct profile *const profiles[DIFF_SIDES], const char *const names[DIFF_SIDES],
               const struct format_options *options, struct error *error)
{
    enum profile_mode before_mode = profiles[DIFF_BEFORE]->mode, after_mode = profiles[DIFF_AFTER]->mode;
    if (profile_mode_counts_bytes(before_mode) != profile_mode_counts_bytes(after_mode))
        return error_set(error, -EINVAL, "one profile counts bytes and the other time, so they cannot be compared");
    /* CPU time may be held against wall time, but bytes in use say nothing against bytes allocated. */
    const char *before_type = profiles[DIFF_BEFORE]->sample_type, *after_type = profiles[DIFF_AFTER]->sample_type;
    if (before_type && after_type && strcmp(before_type, after_type) != 0 &&
        !(is_time(profiles[DIFF_BEFORE]) && is_time(profiles[DIFF_AFTER])))
        return error_set(error, -EINVAL,
                         "one profile's weights are '%.60s' and the other's '%.60s'; choose one with --sample-type",
                         before_type, after_type);
    if (profile_mode_counts_bytes(before_mode) && before_mode != after_mode)
        return error_set(error, -EINVAL,
                         "one profile counts allocated bytes and the other retained ones, so they cannot be compared");
    *diff = (struct diff){.both = profile_new(PROFILE_CPU, 0), .counts_bytes = profile_mode_counts_bytes(before_mode)};
    /* If each side skipped a chain of its own, the frames that are in only one of the two would seem new or gone. */
    struct profile_filter of_each = options->filter, of_both = {0};
    if (of_each.skip_shared_callers) {
        of_both = (struct profile_filter){.skip_shared_callers = true, .invert = of_each.invert};
        of_each.skip_shared_callers = of_each.invert = false;
    }
    size_t ends[DIFF_SIDES];
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        if (add_side(diff, side, profiles[side], names[side], &of_each, options, error) < 0) {
            diff_free(diff);
            return -ENODATA;
        }
        ends[side] = diff->both->samples.count;
    }
    struct profile *skipped =
        filter_is_set(&of_both) ? filter_apply(&of_both, &options->by, diff->both->details, diff->both) : NULL;
    if (skipped) {
        profile_free(diff->both);
        diff->both = skipped;
    }

    AUTO_FREE uint32_t *nodes = xcalloc(ends[DIFF_AFTER], sizeof *nodes);
    call_tree_build_placing(&diff->tree, diff->both, &options->by, nodes);
    weigh_side(diff, DIFF_BEFORE, nodes, 0, ends[DIFF_BEFORE]);
    weigh_side(diff, DIFF_AFTER, nodes, ends[DIFF_BEFORE], ends[DIFF_AFTER]);
    for (size_t i = 0; i < diff->tree.nodes.count; i++) {
        const struct call_node *before = &diff->sides[DIFF_BEFORE].nodes.items[i];
        const struct call_node *after = &diff->sides[DIFF_AFTER].nodes.items[i];
        diff->tree.nodes.items[i].self = before->self + after->self;
        diff->tree.nodes.items[i].total = before->total + after->total;
        diff->tree.nodes.items[i].interpreted = 0;
    }
    return 0;
}

void diff_free(struct diff *diff)
{
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        free(diff->descriptions[side]);
        ARRAY_FREE(&diff->sides[side].nodes);
    }
    call_tree_free(&diff->tree);
    profile_free(diff->both);
}

double diff_percent(int64_t weight)
{
    return 100.0 * (double)weight / DIFF_WHOLE;
}

static void write_changes(const struct diff *diff, const char *title, uint64_t *(*tally)(const struct call_tree *),
                          uint32_t rows, FILE *out)
{
    AUTO_FREE uint64_t *before = tally(&diff->sides[DIFF_BEFORE]), *after = tally(&diff->sides[DIFF_AFTER]);
    AUTO_FREE uint64_t *sizes = xcalloc(diff->tree.names.count + 1, sizeof *sizes);
    for (size_t i = 0; i < diff->tree.names.count; i++) {
        uint64_t size = before[i] > after[i] ? before[i] - after[i] : after[i] - before[i];
        /* In steps, so that changes that look equal come in the order of their names. */
        sizes[i] = (size + LEAST_CHANGE) / (2 * (uint64_t)LEAST_CHANGE);
    }
    size_t count;
    AUTO_FREE uint32_t *names = tally_rank(&diff->tree, sizes, &count);
    fprintf(out, "\n%s\n%7s %7s %7s  name\n", title, "before", "after", "change");
    for (size_t i = 0; i < count && i < rows; i++) {
        int64_t old = (int64_t)before[names[i]], new = (int64_t)after[names[i]];
        fprintf(out, "%6.1f%% %6.1f%% %+7.1f  ", diff_percent(old), diff_percent(new), diff_percent(new - old));
        report_write_name(diff->tree.names.items[names[i]], out);
    }
    if (count == 0)
        fputs("(no change)\n", out);
    report_write_rest(count, rows, out);
}

void diff_write_table(const struct diff *diff, uint32_t rows, FILE *out)
{
    fprintf(out, "%s\n%s\n", diff->descriptions[DIFF_BEFORE], diff->descriptions[DIFF_AFTER]);
    report_write_notes(diff->both, out);
    fputs(diff->counts_bytes
              ? "Note: Frames are ranked by share, not by bytes: a share also grows when the rest shrinks.\n"
              : "Note: Frames are ranked by share, not by time: a share also grows when the rest gets faster.\n",
          out);
    write_changes(diff, "By the change in own share, in percentage points", tally_own, rows, out);
    write_changes(diff, "By the change in total share, with recursion counted once", tally_total, rows, out);
}
