#include "client/annotation.h"

#include "profile/summary.h"
#include "util/clock.h"
#include "util/duration.h"

#define TAB "    "

struct printer {
    FILE *out;
    const char *unit;
    double whole;
    double unit_ns; /* 0 where weights are not time */
};

static struct count_text amount_format(const struct printer *printer, double weight)
{
    struct count_text out = {0};
    double ns = weight * printer->unit_ns;
    if (ns > 0 && ns < (double)INT64_MAX)
        snprintf(out.text, sizeof out.text, "%.27s", duration_format((uint64_t)ns).text);
    else if (weight >= 0 && weight < (double)INT64_MAX && weight == (double)(uint64_t)weight)
        out = count_format((uint64_t)weight);
    else
        snprintf(out.text, sizeof out.text, "%g", weight);
    return out;
}

/* Zeros are left blank, so that the hot lines stand out. */
static void print_weights(const struct printer *printer, const cJSON *row)
{
    static const char *const names[] = {"own", "total"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        double weight = json_number(row, names[i]);
        if (weight > 0)
            fprintf(printer->out, "%6.1f%% %11s  ", 100 * weight / printer->whole, amount_format(printer, weight).text);
        else
            fprintf(printer->out, "%21s", "");
    }
}

static void print_columns(const struct printer *printer, const char *last)
{
    const char *amount = printer->unit_ns > 0 ? "time" : printer->unit;
    fprintf(printer->out, "\n%7s %11s  %7s %11s  %s\n", "own", amount, "total", amount, last);
}

/* Returns the next line, or the end. */
static const char *print_source_line(const char *text, FILE *out)
{
    fputs(*text && *text != '\n' ? "  " : "", out);
    for (; *text && *text != '\n'; text++) {
        if (*text == '\t')
            fputs(TAB, out);
        else
            fputc(*text, out);
    }
    fputc('\n', out);
    return text + (*text == '\n');
}

static void print_block(const cJSON *row, FILE *out)
{
    if (!cJSON_IsNumber(json_field(row, "block")))
        fputs("[?]", out);
    else if (json_count(row, "block"))
        fprintf(out, "[%.0f]", json_number(row, "block"));
    else
        fputs("the method itself", out);
}

static bool has_rows(const cJSON *object, const char *name)
{
    return cJSON_GetArrayItem(json_field(object, name), 0);
}

static void print_version(const struct printer *printer, const cJSON *version, const cJSON *unplaced)
{
    FILE *out = printer->out;
    const char *text = json_text(version, "source");
    if (*json_text(version, "reason"))
        fprintf(out, "\nThere %s, because %s.\n", has_rows(version, "lines") ? "is no source" : "are no lines",
                json_text(version, "reason"));
    if (!has_rows(version, "lines") && !has_rows(version, "pcs"))
        return;
    print_columns(printer, has_rows(version, "lines") ? "line" : "place");
    const cJSON *row;
    cJSON_ArrayForEach (row, json_field(version, "lines")) {
        print_weights(printer, row);
        fprintf(out, "%4.0f", json_number(row, "line"));
        text = print_source_line(text, out);
    }
    cJSON_ArrayForEach (row, json_field(version, "pcs")) {
        print_weights(printer, row);
        fprintf(out, "pc %.0f in ", json_number(row, "pc"));
        print_block(row, out);
        fputc('\n', out);
    }
    if (json_number(unplaced, "total") > 0) {
        print_weights(printer, unplaced);
        fputs(json_flag(version, "has_only_innermost_lines") ? "in its callees, or at no known line\n"
                                                             : "at no known line\n",
              out);
    }
}

static void print_splits(const struct printer *printer, const cJSON *annotation)
{
    const cJSON *row, *blocks = json_field(annotation, "blocks"), *first = cJSON_GetArrayItem(blocks, 0);
    if (first && (first->next || !cJSON_IsNumber(json_field(first, "block")) || json_count(first, "block"))) {
        print_columns(printer, "block");
        cJSON_ArrayForEach (row, blocks) {
            print_weights(printer, row);
            print_block(row, printer->out);
            fputc('\n', printer->out);
        }
    }
    if (has_rows(annotation, "receivers"))
        print_columns(printer, "receiver");
    cJSON_ArrayForEach (row, json_field(annotation, "receivers")) {
        print_weights(printer, row);
        fprintf(printer->out, "%s\n", json_text(row, "class"));
    }
}

static void print_shares(const struct printer *printer, const char *name, const cJSON *row)
{
    fprintf(printer->out, "%s: %.1f%% own, %.1f%% total", name, 100 * json_number(row, "own") / printer->whole,
            100 * json_number(row, "total") / printer->whole);
}

void annotation_print(const cJSON *annotation, FILE *out)
{
    struct printer printer = {out, json_text(annotation, "unit"), json_number(annotation, "profile_total"), 0};
    double rate = json_number(annotation, "rate");
    struct count_text count = amount_format(&printer, printer.whole);
    if (strcmp(printer.unit, profile_unit_name(PROFILE_WALL)) == 0)
        printer.unit_ns = NS_PER_US;
    bool is_sampled_time = strcmp(printer.unit, profile_unit_name(PROFILE_CPU)) == 0 && rate > 0;
    if (is_sampled_time)
        printer.unit_ns = NS_PER_S / rate;

    print_shares(&printer, json_text(annotation, "method"), annotation);
    fprintf(out, " of %s", amount_format(&printer, printer.whole).text);
    if (is_sampled_time)
        fprintf(out, " (%s samples at %.0f Hz)", count.text, rate);
    else if (printer.unit_ns == 0)
        fprintf(out, " %s", printer.unit);
    fputc('\n', out);
    const cJSON *item;
    cJSON_ArrayForEach (item, json_field(annotation, "notes"))
        fprintf(out, "Note: %s\n", cJSON_GetStringValue(item) ?: "");

    print_version(&printer, annotation, json_field(annotation, "unplaced"));
    print_splits(&printer, annotation);
    cJSON_ArrayForEach (item, json_field(annotation, "other_versions")) {
        print_shares(&printer, "\nAnother version of the method", item);
        fputc('\n', out);
        print_version(&printer, item, NULL);
    }
}
