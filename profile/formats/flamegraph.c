/* One self-contained SVG, with the roots at the top.
 *
 * It holds the tree twice. The picture, of a fixed width, is what shows where scripts do not run. The data also has
 * the frames that are too narrow to see, and flamegraph.js draws from it, so that zoom and search find them.
 * The picture follows the rules of web/flamegraph/, and a test holds it equal to what the script draws. */
#include "profile/call_tree.h"
#include "profile/formats/flamegraph_assets.h"
#include "profile/formats/flamegraph_header.h"
#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "util/map.h"
#include "util/quote.h"

#include <inttypes.h>

enum {
    ROW_HEIGHT = 19,
    FOOTER_HEIGHT = 40,
    TEXT_INSET = 4,
    FEWEST_CHARACTERS = 3,
    FEWEST_OF_CLASS = 3,
    MOST_DRAWN_FRAMES = 15000,
    MOST_DATA_FRAMES = 300000,
    GRAPH_WIDTH = FLAMEGRAPH_WIDTH - 2 * FLAMEGRAPH_MARGIN,
};

#define CHARACTER_WIDTH 6.65
#define LEAST_PIXELS 0.5

struct writer {
    FILE *out;
    const struct profile *profile;
    const struct format_options *options;
    const struct call_tree *tree;
    const struct diff *diff; /* or NULL */
    uint64_t *starts;        /* by node: the weight to its left */
};

static const struct profile_frame *frame_of(const struct call_node *node)
{
    static const struct profile_frame all = {.name = "all", .kind = FRAME_GROUP};
    return node->frame ? node->frame : &all;
}

static int compare_widest_first(const void *left, const void *right)
{
    const struct call_node *a = *(const struct call_node *const *)left, *b = *(const struct call_node *const *)right;
    return a->total != b->total ? (a->total > b->total ? -1 : 1) : strcmp(a->frame->name, b->frame->name);
}

static uint64_t *find_starts(const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes.items;
    uint64_t *starts = xcalloc(tree->nodes.count, sizeof *starts);
    ARRAY(const struct call_node *) callees = {0};
    for (size_t parent = 0; parent < tree->nodes.count; parent++) {
        callees.count = 0;
        for (uint32_t child = nodes[parent].first_child; child; child = nodes[child].next_sibling)
            ARRAY_PUSH(&callees, &nodes[child]);
        if (callees.count > 1)
            qsort(callees.items, callees.count, sizeof(const struct call_node *), compare_widest_first);
        uint64_t start = starts[parent];
        ARRAY_FOREACH (callee, &callees) {
            starts[*callee - nodes] = start;
            start += (*callee)->total;
        }
    }
    ARRAY_FREE(&callees);
    return starts;
}

/* The least weight, from `least` up, that leaves at most `most` frames, or else just those of full width. */
static uint64_t find_threshold(const struct call_tree *tree, double least, size_t most)
{
    uint64_t total = tree->nodes.items[CALL_TREE_TOP].total;
    for (;;) {
        uint64_t threshold = (uint64_t)least + ((double)(uint64_t)least < least);
        size_t count = 0;
        ARRAY_FOREACH (node, &tree->nodes)
            count += node->total >= threshold;
        if (count <= most || threshold > total / 2)
            return threshold;
        least *= 2;
    }
}

static uint32_t next_wide_node(const struct call_tree *tree, uint32_t node, uint64_t threshold)
{
    node = call_tree_next(tree, node);
    while (node != CALL_TREE_TOP && tree->nodes.items[node].total < threshold)
        node = call_tree_skip(tree, node);
    return node;
}

/* In a font of fixed width, the characters of East Asian scripts and emoji take two columns. */
static int columns_of(const char *character)
{
    const unsigned char *bytes = (const unsigned char *)character;
    if (bytes[0] < 0xE0 || bytes[0] >= 0xF0 || !bytes[1])
        return bytes[0] >= 0xF0 ? 2 : 1;
    unsigned code = (bytes[0] & 0x0Fu) << 12 | (bytes[1] & 0x3Fu) << 6 | (bytes[2] & 0x3Fu);
    bool is_wide =
        (code >= 0x1100 && code <= 0x115F) || (code >= 0x2E80 && code <= 0xD7A3) || (code >= 0xFF00 && code <= 0xFF60);
    return is_wide ? 2 : 1;
}

struct fit {
    int size;  /* in bytes, of the longest start that fits */
    int spare; /* in columns; negative if not all fits */
};

static struct fit start_of(const char *text, int room)
{
    int size = 0;
    for (; text[size]; size++) {
        room -= (text[size] & 0xC0) == 0x80 ? 0 : columns_of(text + size);
        if (room < 0)
            break;
    }
    return (struct fit){size, room};
}

/* Where a method's name does not fit, its selector says more than its class. */
static char *shorten(const char *name, int room)
{
    if (start_of(name, room).spare >= 0)
        return xstrdup(name);
    const char *selector = strstr(name, ">>") ?: name;
    int spare = start_of(selector, room - 1).spare;
    if (spare >= FEWEST_OF_CLASS)
        return xasprintf("%.*s…%s", start_of(name, spare).size, name, selector);
    return xasprintf("%.*s…", start_of(name, room - 1).size, name);
}

static uint64_t weight_of(const struct writer *writer, enum diff_side side, uint32_t id)
{
    return writer->diff->sides[side].nodes.items[id].total;
}

static double share_of(const struct writer *writer, enum diff_side side, uint32_t id)
{
    return diff_percent((int64_t)weight_of(writer, side, id));
}

static unsigned colour_of(const struct writer *writer, uint32_t id)
{
    if (!writer->diff)
        return flamegraph_colour(frame_of(&writer->tree->nodes.items[id]));
    return flamegraph_change_colour((double)weight_of(writer, DIFF_BEFORE, id),
                                    (double)weight_of(writer, DIFF_AFTER, id));
}

static void draw_frame(const struct writer *writer, uint32_t id)
{
    FILE *out = writer->out;
    const struct call_node *node = &writer->tree->nodes.items[id];
    const struct profile_frame *frame = frame_of(node);
    double total = (double)writer->tree->nodes.items[CALL_TREE_TOP].total;
    double x = FLAMEGRAPH_MARGIN + GRAPH_WIDTH * ((double)writer->starts[id] / total);
    double width = GRAPH_WIDTH * ((double)node->total / total);
    unsigned y = node->depth * ROW_HEIGHT;

    fputs("<g><title>", out);
    quote_write_xml(out, frame->name);
    if (writer->diff)
        fprintf(out, " (%.2f%% before, %.2f%% after)</title>", share_of(writer, DIFF_BEFORE, id),
                share_of(writer, DIFF_AFTER, id));
    else
        fprintf(out, " (%s %s, %.2f%%)</title>", weight_count_format(writer->profile, node->total).text,
                profile_unit_name(writer->profile->mode), 100 * (double)node->total / total);
    fprintf(out, "<rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"#%06x\"/>", x, y,
            width > 2 ? width - 1 : width, ROW_HEIGHT - 1, colour_of(writer, id));
    double room = (width - 2 * TEXT_INSET) / CHARACTER_WIDTH;
    if (room >= FEWEST_CHARACTERS) {
        fprintf(out, "<text x=\"%.1f\" y=\"%u\">", x + TEXT_INSET, y + ROW_HEIGHT - 6);
        AUTO_FREE char *label = shorten(frame->name, (int)room);
        quote_write_xml(out, label);
        fputs("</text>", out);
    }
    fputs("</g>\n", out);
}

static void write_json_in_xml(FILE *out, const char *text)
{
    AUTO_FREE char *quoted = quote_json(text);
    quote_write_xml(out, quoted);
}

/* [name, kind, where it is defined] */
static void write_symbol(const struct writer *writer, const struct call_node *node)
{
    const struct profile_frame *frame = frame_of(node);
    AUTO_BUFFER struct buffer place = {0};
    if (frame->file && !frame->plain_name && !node->has_several_files) {
        buffer_append_text(&place, shown_path(frame->file, writer->options));
        if (frame->line && !node->has_several_lines && !writer->options->no_line_numbers)
            buffer_printf(&place, ":%u", frame->line);
    }
    if (frame->library)
        buffer_printf(&place, "%s%s", place.size ? " in " : "", shown_path(frame->library, writer->options));
    fputc('[', writer->out);
    write_json_in_xml(writer->out, frame->name);
    fprintf(writer->out, ",\"%s\",", frame_kind_name(frame->kind));
    write_json_in_xml(writer->out, place.data);
    fputc(']', writer->out);
}

/* The fields are described in flamegraph.js. */
static void write_data(const struct writer *writer, unsigned top)
{
    FILE *out = writer->out;
    const struct call_tree *tree = writer->tree;
    uint64_t threshold = find_threshold(tree, 1, MOST_DATA_FRAMES);
    fprintf(out,
            "<metadata id=\"data\">{\"unit\":\"%s\",\"rate\":%u,\"one\":%" PRIu64 ",\"threshold\":%" PRIu64
            ",\"top\":%u,\"margin\":%d,\"nodes\":[",
            profile_unit_name(writer->profile->mode), writer->profile->rate_hz, profile_weight_of_one(writer->profile),
            threshold, top, FLAMEGRAPH_MARGIN);

    struct map symbol_numbers = {0};
    ARRAY(const struct call_node *) symbols = {0};
    uint32_t id = CALL_TREE_TOP;
    do {
        const struct call_node *node = &tree->nodes.items[id];
        uint64_t key = (uintptr_t)node->frame | node->has_several_lines | node->has_several_files << 1;
        if (!map_get(&symbol_numbers, key)) {
            ARRAY_PUSH(&symbols, node);
            map_put(&symbol_numbers, key, symbols.count);
        }
        fprintf(out, "%s[%" PRIu64 ",%u,%" PRIu64 ",%" PRIu64 ",%" PRIu64, id ? "," : "",
                map_get(&symbol_numbers, key) - 1, node->depth, node->total, node->self, node->interpreted);
        if (writer->diff)
            fprintf(out, ",%" PRIu64 ",%" PRIu64, weight_of(writer, DIFF_BEFORE, id),
                    weight_of(writer, DIFF_AFTER, id));
        fputc(']', out);
    } while ((id = next_wide_node(tree, id, threshold)) != CALL_TREE_TOP);

    fputs("],\n\"symbols\":[", out);
    for (size_t i = 0; i < symbols.count; i++) {
        fputs(i ? ",\n" : "", out);
        write_symbol(writer, symbols.items[i]);
    }
    fputs("]}</metadata>\n", out);
    map_free(&symbol_numbers);
    ARRAY_FREE(&symbols);
}

static void write_fact(void *out, const char *name, const char *value)
{
    fprintf(out, "\n%s: ", name);
    quote_write_xml(out, value);
}

static void write_svg(struct writer writer, const char *title)
{
    FILE *out = writer.out;
    const struct profile *profile = writer.profile;
    const struct call_tree *tree = writer.tree;
    writer.starts = find_starts(tree);
    uint64_t total = tree->nodes.items[CALL_TREE_TOP].total;
    uint64_t threshold = find_threshold(tree, (double)total * LEAST_PIXELS / GRAPH_WIDTH, MOST_DRAWN_FRAMES);
    unsigned rows = 1, top = flamegraph_header_height(profile, writer.diff);
    ARRAY_FOREACH (node, &tree->nodes)
        rows = node->total >= threshold && node->depth >= rows ? node->depth + 1 : rows;

    unsigned height = top + rows * ROW_HEIGHT + FOOTER_HEIGHT;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\">\n<title>",
            FLAMEGRAPH_WIDTH, height, FLAMEGRAPH_WIDTH, height);
    quote_write_xml(out, title);
    fputs("</title>\n<desc>", out);
    if (!writer.diff)
        profile_list_facts(profile, write_fact, out);
    fputs("</desc>\n<style><![CDATA[\n" FLAMEGRAPH_CSS "]]></style>\n"
          "<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n",
          out);

    fprintf(out, "<g id=\"frames\" class=\"flames\" transform=\"translate(0 %u)\">\n", top);
    if (total > 0) {
        uint32_t id = CALL_TREE_TOP;
        do
            draw_frame(&writer, id);
        while ((id = next_wide_node(tree, id, threshold)) != CALL_TREE_TOP);
    } else {
        fputs("<text class=\"empty\" x=\"50%\" y=\"24\">No samples: nothing ran in this time.</text>\n", out);
    }
    fputs("</g>\n", out);
    flamegraph_write_header(profile, tree, writer.diff, title, out);
    if (total > 0) {
        write_data(&writer, top);
        fputs("<script><![CDATA[\n\"use strict\";\n{\n" FLAMEGRAPH_JS "}\n]]></script>\n", out);
    }
    fputs("</svg>\n", out);

    free(writer.starts);
}

void flamegraph_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct call_tree tree;
    call_tree_build(&tree, profile, &options->by);
    AUTO_FREE char *title = profile_title(profile, options);
    write_svg((struct writer){.out = out, .profile = profile, .options = options, .tree = &tree}, title);
    call_tree_free(&tree);
}

/* A frame is as wide as its two shares together, so that what has gone shows as well as what is new. */
void diff_write_flamegraph(const struct diff *diff, const struct format_options *options, FILE *out)
{
    write_svg((struct writer){.out = out, .profile = diff->both, .options = options, .tree = &diff->tree, .diff = diff},
              "What changed");
}
