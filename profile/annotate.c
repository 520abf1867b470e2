#include "profile/annotate.h"

#include "profile/detail.h"
#include "profile/near_names.h"
#include "profile/show_details.h"
#include "profile/summary.h"
#include "util/quote.h"
#include "util/text.h"

#include <errno.h>

/* What a row sums up. Rows are written in this order. */
enum row_kind {
    ROW_METHOD,
    ROW_PLACED, /* only to be taken from the method's total */
    ROW_UNPLACED,
    ROW_BLOCK,
    ROW_RECEIVER,
    ROW_VERSION,
    ROW_LINE,
    ROW_PC,
};

/* It starts as the weights of one stack, and ends as the sums of all with its key, which is the first five fields. */
struct row {
    enum row_kind kind;
    uint64_t version;
    uint32_t block, place; /* a line or a pc */
    const char *receiver;
    uint64_t start, own, total;
};

struct annotation {
    const struct profile *profile;
    FILE *out;
    char *method, *own_class;
    ARRAY(struct row) rows;
    bool has_unknown_pc; /* in history, only an innermost frame does */
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_keys(const struct row *a, const struct row *b)
{
    return COMPARE(a->kind, b->kind)     ?: COMPARE(a->version, b->version)
           ?: COMPARE(a->block, b->block) ?: COMPARE(a->place, b->place)
           ?: strcmp(a->receiver ?: "", b->receiver ?: "");
}

/* Within a key, a caller comes before its callees. */
static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return compare_keys(a, b) ?: COMPARE(a->start, b->start) ?: COMPARE(b->total, a->total);
}

static int compare_heaviest_first(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return COMPARE(b->total, a->total) ?: COMPARE(b->own, a->own) ?: compare_keys(a, b);
}

static bool is_frame_of(const struct profile_frame *frame, const char *method)
{
    return frame->kind == FRAME_SMALLTALK && strcmp(method_of_frame_name(frame_plain_name(frame)), method) == 0;
}

static void add_row(struct annotation *annotation, struct row weights, struct row key)
{
    key.start = weights.start;
    key.own = weights.own;
    key.total = weights.total;
    ARRAY_PUSH(&annotation->rows, key);
}

static void add_rows(struct annotation *annotation, const struct profile_frame *frame, struct row weights)
{
    enum frame_detail details = annotation->profile->details;
    const char *name = frame_plain_name(frame);
    uint32_t block = method_of_frame_name(name) == name ? 0 : frame->block ?: PROFILE_UNKNOWN;
    bool has_line = frame->line && frame->plain_name;
    bool has_pc = frame->bytecode_pc && frame->bytecode_pc != PROFILE_UNKNOWN;
    annotation->has_unknown_pc |= frame->bytecode_pc == PROFILE_UNKNOWN;
    add_row(annotation, weights, (struct row){.kind = ROW_METHOD});
    if (details & DETAIL_BLOCK)
        add_row(annotation, weights, (struct row){ROW_BLOCK, .block = block});
    if (details & DETAIL_RECEIVER)
        add_row(annotation, weights,
                (struct row){ROW_RECEIVER, .receiver = frame->receiver_class ?: annotation->own_class});
    if (has_line || has_pc)
        add_row(annotation, weights, (struct row){.kind = ROW_PLACED});
    if (frame->method || has_line || has_pc)
        add_row(annotation, weights, (struct row){ROW_VERSION, .version = frame->method});
    add_row(annotation, weights,
            has_line ? (struct row){ROW_LINE, frame->method, .place = frame->line}
            : has_pc ? (struct row){ROW_PC, frame->method, block, .place = frame->bytecode_pc}
                     : (struct row){.kind = ROW_UNPLACED});
}

/* Each stack covers a stretch of the total weight, within that of its caller. */
static void find_rows(struct annotation *annotation)
{
    const struct profile *profile = annotation->profile;
    AUTO_FREE bool *is_wanted = xcalloc(profile->frames.count + 1, sizeof *is_wanted);
    for (size_t i = 0; i < profile->frames.count; i++)
        is_wanted[i] = is_frame_of(&profile->frames.items[i], annotation->method);
    AUTO_FREE uint64_t *totals = profile_stack_totals(profile);
    AUTO_FREE uint64_t *owns = xcalloc(profile->stacks.count, sizeof *owns);
    AUTO_FREE uint64_t *next_starts = xcalloc(profile->stacks.count, sizeof *next_starts);
    ARRAY_FOREACH (sample, &profile->samples)
        owns[sample->stack] += sample->weight;
    for (size_t i = 1; i < profile->stacks.count; i++) {
        struct profile_stack stack = profile->stacks.items[i];
        next_starts[i] = next_starts[stack.parent];
        next_starts[stack.parent] += totals[i];
        if (totals[i] && is_wanted[stack.frame])
            add_rows(annotation, &profile->frames.items[stack.frame],
                     (struct row){.start = next_starts[i], .own = owns[i], .total = totals[i]});
    }
}

/* A stack that starts before the last one counted ends lies below it, and so adds nothing to the total. */
static void sum_rows(struct annotation *annotation)
{
    struct row *rows = annotation->rows.items, *sum = rows;
    qsort(rows, annotation->rows.count, sizeof *rows, compare_rows);
    uint64_t counted_to = sum->start + sum->total;
    for (const struct row *row = rows + 1; row < rows + annotation->rows.count; row++) {
        if (compare_keys(sum, row) != 0) {
            *++sum = *row;
        } else {
            sum->own += row->own;
            if (row->start < counted_to)
                continue;
            sum->total += row->total;
        }
        counted_to = row->start + row->total;
    }
    annotation->rows.count = sum + 1 - rows;
}

struct rows {
    struct row *first, *end;
};

static struct row *first_from(const struct annotation *annotation, enum row_kind kind, uint64_t version)
{
    struct row *first = annotation->rows.items;
    for (size_t count = annotation->rows.count; count > 0;) {
        struct row *middle = first + count / 2;
        bool is_before = middle->kind != kind ? middle->kind < kind : middle->version < version;
        first = is_before ? middle + 1 : first;
        count = is_before ? count - count / 2 - 1 : count / 2;
    }
    return first;
}

static struct rows rows_of_kind(const struct annotation *annotation, enum row_kind kind)
{
    return (struct rows){first_from(annotation, kind, 0), first_from(annotation, kind + 1, 0)};
}

static struct rows rows_of_version(const struct annotation *annotation, enum row_kind kind, uint64_t version)
{
    return (struct rows){first_from(annotation, kind, version),
                         first_from(annotation, version == UINT64_MAX ? kind + 1 : kind, version + 1)};
}

static void write_weights(const struct annotation *annotation, const struct row *row)
{
    fprintf(annotation->out, "\"own\":%s,\"total\":%s", weight_number_format(annotation->profile, row->own).text,
            weight_number_format(annotation->profile, row->total).text);
}

static void write_text_or_null(FILE *out, const char *text)
{
    if (text)
        quote_write_json(out, text);
    else
        fputs("null", out);
}

static void write_row(const struct annotation *annotation, const struct row *row, bool is_first)
{
    FILE *out = annotation->out;
    fputs(is_first ? "{" : ",{", out);
    if (row->kind == ROW_BLOCK || row->kind == ROW_PC)
        fprintf(out, row->block == PROFILE_UNKNOWN ? "\"block\":null," : "\"block\":%u,", row->block);
    if (row->kind == ROW_LINE || row->kind == ROW_PC)
        fprintf(out, "\"%s\":%u,", row->kind == ROW_LINE ? "line" : "pc", row->place);
    if (row->kind == ROW_RECEIVER) {
        AUTO_FREE char *name = quote_json(row->receiver);
        fprintf(out, "\"class\":%s,", name);
    }
    write_weights(annotation, row);
    fputc('}', out);
}

static void write_rows(const struct annotation *annotation, const char *name, struct rows rows)
{
    fprintf(annotation->out, ",\n\"%s\":[", name);
    for (const struct row *row = rows.first; row < rows.end; row++)
        write_row(annotation, row, row == rows.first);
    fputc(']', annotation->out);
}

static const char *next_line(const char *text)
{
    const char *end = strchr(text, '\n');
    return end ? end + 1 : NULL;
}

/* Every line of the text, and then those that have time but no text. */
static void write_lines(const struct annotation *annotation, const char *text, struct rows lines)
{
    fputs(",\n\"lines\":[", annotation->out);
    size_t count = 0;
    for (const char *at = text; at; at = next_line(at)) {
        struct row idle = {ROW_LINE, .place = ++count};
        write_row(annotation, lines.first < lines.end && lines.first->place == count ? lines.first++ : &idle,
                  count == 1);
    }
    for (; lines.first < lines.end; lines.first++)
        write_row(annotation, lines.first, count++ == 0);
    fputc(']', annotation->out);
}

static const char *reason_for_no_text(const struct annotation *annotation, const struct row *version)
{
    const struct profile *profile = annotation->profile;
    const struct profile_source *source = version ? profile_find_source(profile, version->version) : NULL;
    if (source && source->reason)
        return source->reason;
    if (!(profile->details & DETAIL_LINE))
        return "the profile was not recorded with --detail line";
    if (version)
        return "the profile does not hold the method's source";
    return profile->has_only_innermost_lines && !annotation->has_unknown_pc
               ? "history keeps only the innermost method's line, and this one was only seen as a caller"
               : "no sample tells where in the method it was";
}

/* `version` is NULL if no frame says which version it is of. */
static void write_version(const struct annotation *annotation, const struct row *version)
{
    const struct profile_source *source = version ? profile_find_source(annotation->profile, version->version) : NULL;
    const char *text = source ? source->text : NULL;
    fputs("\"source\":", annotation->out);
    write_text_or_null(annotation->out, text);
    fputs(",\"reason\":", annotation->out);
    write_text_or_null(annotation->out, text ? NULL : reason_for_no_text(annotation, version));
    write_lines(annotation, text, rows_of_version(annotation, ROW_LINE, version ? version->version : 0));
    write_rows(annotation, "pcs", rows_of_version(annotation, ROW_PC, version ? version->version : 0));
}

static bool has_pcs_beside_text(const struct annotation *annotation)
{
    struct rows pcs = rows_of_kind(annotation, ROW_PC);
    for (const struct row *row = pcs.first; row < pcs.end; row++) {
        const struct profile_source *source = profile_find_source(annotation->profile, row->version);
        if (source && source->text && row->block != PROFILE_UNKNOWN)
            return true;
    }
    return false;
}

/* The notes that count frames without a detail are mostly about other methods, and would be taken for this one's. */
static void write_notes(const struct annotation *annotation)
{
    const struct profile *profile = annotation->profile;
    FILE *out = annotation->out;
    const char *separator = "";
    fputs(",\n\"notes\":[", out);
    if (profile->has_only_innermost_lines) {
        quote_write_json(out, "History keeps only the innermost method's line, so a line's total leaves out the "
                              "methods that it calls. Record from now on to get those too.");
        separator = ",";
    }
    if (has_pcs_beside_text(annotation)) {
        fprintf(out, "%s\"Some time has a pc and no line, because its bytecode has no sure place in the text.\"",
                separator);
        separator = ",";
    }
    ARRAY_FOREACH (label, &profile->labels) {
        if (strcmp(label->key, PROFILE_NOTE_KEY) != 0 || is_note_on_other_detail(label, 0))
            continue;
        fputs(separator, out);
        quote_write_json(out, label->value);
        separator = ",";
    }
    fputc(']', out);
}

/* The copy is to be freed. The rows themselves stay in the order in which they are searched. */
static struct rows heaviest_first(struct rows rows)
{
    size_t count = rows.end - rows.first;
    struct row *copy = memcpy(xcalloc(count + 1, sizeof *copy), rows.first, count * sizeof *copy);
    qsort(copy, count, sizeof *copy, compare_heaviest_first);
    return (struct rows){copy, copy + count};
}

/* In history a method has no line while its own block runs, or a deeper call of itself. That time is already on the
 * line of the inner frame, so it is left out here, and the rows add up to the method's total. */
static struct row unplaced_row(const struct annotation *annotation)
{
    struct rows unplaced = rows_of_kind(annotation, ROW_UNPLACED), placed = rows_of_kind(annotation, ROW_PLACED);
    struct row row = unplaced.first < unplaced.end ? *unplaced.first : (struct row){.kind = ROW_UNPLACED};
    if (annotation->profile->has_only_innermost_lines && placed.first < placed.end) {
        uint64_t rest = annotation->rows.items->total - placed.first->total;
        /* Merged with a recording, a frame without a place may be below one that has it. */
        row.total = rest > row.own ? rest : row.own;
    }
    return row;
}

static void write_annotation(const struct annotation *annotation)
{
    const struct profile *profile = annotation->profile;
    FILE *out = annotation->out;
    struct row unplaced = unplaced_row(annotation);
    struct rows versions = heaviest_first(rows_of_kind(annotation, ROW_VERSION));
    struct rows receivers = heaviest_first(rows_of_kind(annotation, ROW_RECEIVER));
    AUTO_FREE char *method = quote_json(annotation->method);
    fprintf(out, "{\"method\":%s,\"unit\":\"%s\",\"rate\":%u,\"profile_total\":%s,", method,
            profile_unit_name(profile->mode), profile->rate_hz,
            weight_number_format(profile, profile_summarize(profile).total).text);
    write_weights(annotation, annotation->rows.items);
    fputs(",\n", out);
    write_version(annotation, versions.first < versions.end ? versions.first : NULL);
    fputs(",\n\"unplaced\":", out);
    write_row(annotation, &unplaced, true);
    write_rows(annotation, "blocks", rows_of_kind(annotation, ROW_BLOCK));
    write_rows(annotation, "receivers", receivers);
    fprintf(out, ",\n\"has_only_innermost_lines\":%s,\"other_versions\":[",
            profile->has_only_innermost_lines ? "true" : "false");
    for (const struct row *version = versions.first + 1; version < versions.end; version++) {
        fputs(version == versions.first + 1 ? "{" : ",{", out);
        write_weights(annotation, version);
        fputc(',', out);
        write_version(annotation, version);
        fputc('}', out);
    }
    fputc(']', out);
    write_notes(annotation);
    fputs("}\n", out);
    free(versions.first);
    free(receivers.first);
}

/* Images print a method as Report>>#run, and people type Report >> run. */
static char *with_bare_arrows(const char *name)
{
    const char *arrows = strstr(name, ">>");
    if (!arrows)
        return xstrdup(name);
    const char *selector = arrows + strlen(">>");
    while (arrows > name && arrows[-1] == ' ')
        arrows--;
    return xasprintf("%.*s>>%s", (int)(arrows - name), name, selector + strspn(selector, " #"));
}

/* The name as it is typed comes first, since a selector can look like a detail. */
static char *find_method(const struct profile *profile, const char *typed)
{
    AUTO_FREE char *clean = text_clean(typed);
    ARRAY_FOREACH (frame, &profile->frames) {
        if (frame->kind == FRAME_SMALLTALK && (strcmp(frame->name, clean) == 0 || is_frame_of(frame, clean)))
            return xstrdup(method_of_frame_name(frame_plain_name(frame)));
    }
    AUTO_FREE char *bare = with_bare_arrows(clean);
    AUTO_BUFFER struct buffer texts = {0};
    struct profile_frame frame = {.name = bare};
    detail_read_name(&frame, &texts);
    return xstrdup(method_of_frame_name(frame.name));
}

static int explain_absence(const struct profile *profile, const char *method, bool is_filtered, struct error *error)
{
    AUTO_FREE char *near = near_method_names(profile, method);
    return error_set(error, -ENOENT, "no sample%s holds the method '%.100s'%s%s",
                     is_filtered ? " that passes the filters" : "", method, *near ? "; try " : ", nor any other", near);
}

int annotate_write_json(const struct profile *profile, const char *method, const struct format_options *options,
                        FILE *out, struct error *error)
{
    /* These three only lay a tree out, and would move own time or hide callers. */
    struct profile_filter filter = options->filter;
    filter.invert = filter.fold_recursion = filter.skip_shared_callers = false;
    struct profile *shown = filter_apply(&filter, &options->by, profile->details, profile);
    struct annotation annotation = {.profile = shown ?: profile, .out = out};
    annotation.method = find_method(annotation.profile, method);
    const char *arrows = strstr(annotation.method, ">>");
    annotation.own_class = xasprintf("%.*s", arrows ? (int)(arrows - annotation.method) : 0, annotation.method);
    find_rows(&annotation);

    int result = 0;
    if (annotation.rows.count == 0) {
        result = explain_absence(annotation.profile, annotation.method, filter_is_set(&filter), error);
    } else {
        sum_rows(&annotation);
        write_annotation(&annotation);
    }
    ARRAY_FREE(&annotation.rows);
    free(annotation.method);
    free(annotation.own_class);
    profile_free(shown);
    return result;
}
