#include "profile/report.h"

#include "profile/detail.h"
#include "profile/formats/writers.h"
#include "profile/invert.h"
#include "profile/shared_callers.h"
#include "profile/summary.h"
#include "profile/tally.h"
#include "util/duration.h"

#include <errno.h>

#define MOST_CANDIDATES 5

struct reporter {
    FILE *out;
    const struct profile *profile;
    const struct report_options *options;
    struct call_tree tree;
    uint64_t whole;
    uint64_t *own, *total; /* by name */
};

/* A node that is yet to be shown. */
struct branch {
    uint32_t node;
    size_t indent_size;
    const char *fork, *indent; /* before its own name, and before those of its callees */
};

void report_write_notes(const struct profile *profile, FILE *out)
{
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) == 0)
            fprintf(out, "Note: %s\n", label->value);
    }
}

void report_write_name(const struct profile_frame *frame, FILE *out)
{
    fprintf(out, "%s%s\n", frame->name, frame->kind == FRAME_KERNEL ? "_[k]" : "");
}

void report_write_rest(size_t count, uint32_t rows, FILE *out)
{
    if (count > rows)
        fprintf(out, "(and %s more)\n", count_format(count - rows).text);
}

static void write_header(const struct profile *profile, const struct format_options *options, FILE *out)
{
    AUTO_FREE char *title = profile_title(profile, options), *facts = profile_describe(profile);
    fprintf(out, "%s\n%s\n", title, facts);
    size_t count;
    AUTO_FREE const struct profile_track **vms = profile_vms(profile, &count);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *vm = profile_describe_vm(vms[i]);
        fprintf(out, "VM: %s\n", vm);
    }
    report_write_notes(profile, out);
}

static const char *unit_title(const struct profile *profile)
{
    return profile->mode == PROFILE_CPU ? "samples" : profile->mode == PROFILE_WALL ? "time" : "bytes";
}

static void write_weight(const struct reporter *reporter, uint64_t weight)
{
    const struct profile *profile = reporter->profile;
    fprintf(reporter->out, "%6.1f%% %11s  ", 100 * (double)weight / (double)reporter->whole,
            profile->mode == PROFILE_WALL ? duration_format(profile_weight_ns(profile, weight)).text
                                          : weight_count_format(profile, weight).text);
}

static void write_columns(const struct reporter *reporter, const char *title, const char *first, const char *second)
{
    const char *unit = unit_title(reporter->profile);
    fprintf(reporter->out, "\n%s\n%7s %11s  %7s %11s  name\n", title, first, unit, second, unit);
}

/* Ranked by `first`. */
static void write_table(const struct reporter *reporter, const uint64_t *first, const uint64_t *second)
{
    size_t count;
    AUTO_FREE uint32_t *names = tally_rank(&reporter->tree, first, &count);
    for (size_t i = 0; i < count && i < reporter->options->rows; i++) {
        write_weight(reporter, first[names[i]]);
        write_weight(reporter, second[names[i]]);
        report_write_name(reporter->tree.names.items[names[i]], reporter->out);
    }
    if (count == 0)
        fputs("(none)\n", reporter->out);
    report_write_rest(count, reporter->options->rows, reporter->out);
}

/* The lightest first, since they are taken from the end. */
static int compare_branches(const void *left, const void *right, void *context)
{
    const struct call_node *nodes = context;
    const struct call_node *a = &nodes[((const struct branch *)left)->node];
    const struct call_node *b = &nodes[((const struct branch *)right)->node];
    return a->total != b->total ? (a->total < b->total ? -1 : 1) : strcmp(b->frame->name, a->frame->name);
}

/* Only a fork indents, so that a deep stack stays on the screen: an only callee stands right below its caller. */
static void write_tree(const struct reporter *reporter, const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    double least = reporter->options->least_share * (double)reporter->whole;
    AUTO_BUFFER struct buffer indent = {0};
    ARRAY(struct branch) pending = {0};
    for (uint32_t id = CALL_TREE_TOP; !ferror(reporter->out);) {
        size_t first = pending.count;
        for (uint32_t child = nodes[id].first_child; child; child = nodes[child].next_sibling) {
            if ((double)nodes[child].total >= least)
                ARRAY_PUSH(&pending, (struct branch){child, indent.size, "├ ", "│ "});
        }
        if (pending.count == 0)
            break;
        size_t count = pending.count - first;
        qsort_r(pending.items + first, count, sizeof *pending.items, compare_branches, tree->nodes.items);
        if (count > 0) {
            pending.items[first].fork = count > 1 ? "└ " : "";
            pending.items[first].indent = count > 1 ? "  " : "";
        }

        struct branch branch = pending.items[--pending.count];
        id = branch.node;
        write_weight(reporter, nodes[id].total);
        write_weight(reporter, nodes[id].self);
        indent.size = branch.indent_size;
        buffer_append_text(&indent, branch.indent);
        fprintf(reporter->out, "%.*s%s", (int)branch.indent_size, indent.data, branch.fork);
        report_write_name(nodes[id].frame, reporter->out);
    }
    ARRAY_FREE(&pending);
}

static void write_overview(const struct reporter *reporter, const struct format_options *options)
{
    write_columns(reporter, "By own share", "own", "total");
    write_table(reporter, reporter->own, reporter->total);
    write_columns(reporter, "By total share, with recursion counted once", "total", "own");
    write_table(reporter, reporter->total, reporter->own);

    AUTO_FREE char *title = xasprintf("%s, down to %g%%", options->filter.invert ? "Tree of callers" : "Tree",
                                      100 * reporter->options->least_share);
    write_columns(reporter, title, "total", options->filter.invert ? "as root" : "own");
    if (!options->filter.invert) {
        write_tree(reporter, &reporter->tree);
        if (reporter->options->shared_callers)
            *reporter->options->shared_callers = shared_callers_count(reporter->profile);
        return;
    }
    struct profile *inverted = profile_inverted(reporter->profile);
    struct call_tree tree;
    call_tree_build(&tree, inverted, &options->by);
    write_tree(reporter, &tree);
    call_tree_free(&tree);
    profile_free(inverted);
}

static void write_method(const struct reporter *reporter, uint32_t method)
{
    write_columns(reporter, "Method", "total", "own");
    write_weight(reporter, reporter->total[method]);
    write_weight(reporter, reporter->own[method]);
    report_write_name(reporter->tree.names.items[method], reporter->out);

    AUTO_FREE uint64_t *callers = tally_callers(&reporter->tree, method);
    AUTO_FREE uint64_t *callees = tally_callees(&reporter->tree, method);
    write_columns(reporter, "Callers", "call", "total");
    write_table(reporter, callers, reporter->total);
    write_columns(reporter, "Callees", "call", "total");
    write_table(reporter, callees, reporter->total);
}

/* The name as it is typed wins over its reading as a pattern, which would also match its blocks. */
static int find_method(const struct reporter *reporter, const char *text, uint32_t *method, struct error *error)
{
    size_t count, matches = 0;
    AUTO_FREE uint32_t *names = tally_rank(&reporter->tree, reporter->total, &count);
    for (size_t i = 0; i < count; i++) {
        const struct profile_frame *frame = reporter->tree.names.items[ *method = names[i]];
        size_t size = strlen(frame->name);
        if (strncmp(text, frame->name, size) == 0 &&
            (!text[size] || (frame->kind == FRAME_KERNEL && strcmp(text + size, "_[k]") == 0)))
            return 0;
    }

    struct pattern pattern;
    if (pattern_parse(&pattern, text, error) < 0)
        return -EINVAL;
    AUTO_BUFFER struct buffer candidates = {0};
    for (size_t i = 0; i < count; i++) {
        const struct profile_frame *frame = reporter->tree.names.items[names[i]];
        if (!pattern_matches_frame(&pattern, frame, reporter->profile->details))
            continue;
        *method = names[i];
        if (++matches <= MOST_CANDIDATES)
            buffer_printf(&candidates, "%s'%s'", matches > 1 ? ", " : "", frame->name);
    }
    pattern_free(&pattern);
    if (matches == 0)
        return error_set(error, -ENOENT, "no frame matches '%.100s'; the report without --method lists them", text);
    if (matches > 1)
        return error_set(error, -EINVAL, "%zu frames match '%.60s'; give one, such as %s", matches, text,
                         candidates.data);
    return 0;
}

int report_write(const struct profile *profile, const struct format_options *options,
                 const struct report_options *report, FILE *out, struct error *error)
{
    struct profile_filter upright = options->filter;
    upright.invert = false;
    struct profile *filtered = filter_apply(&upright, &options->by, options->details, profile);
    struct reporter reporter = {.out = out, .profile = filtered ? filtered : profile, .options = report};
    call_tree_build(&reporter.tree, reporter.profile, &options->by);
    reporter.whole = reporter.tree.nodes.items[CALL_TREE_TOP].total;
    reporter.own = tally_own(&reporter.tree);
    reporter.total = tally_total(&reporter.tree);

    uint32_t method = 0;
    int result = report->method ? find_method(&reporter, report->method, &method, error) : 0;
    if (result == 0) {
        write_header(reporter.profile, options, out);
        if (reporter.whole == 0)
            fputs("\nNo samples.\n", out);
        else if (report->method)
            write_method(&reporter, method);
        else
            write_overview(&reporter, options);
    }
    free(reporter.own);
    free(reporter.total);
    call_tree_free(&reporter.tree);
    profile_free(filtered);
    return result;
}

void text_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    const struct report_options report = {.rows = REPORT_DEFAULT_ROWS, .least_share = REPORT_DEFAULT_LEAST_SHARE};
    report_write(profile, options, &report, out, NULL);
}
