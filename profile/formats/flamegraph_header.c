#include "profile/formats/flamegraph_header.h"

#include "profile/detail.h"
#include "profile/summary.h"
#include "util/frame_names.h"
#include "util/quote.h"

enum {
    TITLE_Y = 30,
    FACTS_Y = 51,
    LINE_HEIGHT = 18,
    LEGEND_HEIGHT = 40,
    SHADES = 16,
    UNCHANGED_COLOUR = 0xe3e3e3,
    GROWN_COLOUR = 0xf4655c,
    SHRUNK_COLOUR = 0x5a9cf2,
};

#define LEGEND_CHARACTER_WIDTH 6.7
#define SWATCH "<rect y=\"-10\" width=\"12\" height=\"12\" rx=\"3\" fill=\"#%06x\"/>"

/* As in web/flamegraph/colours.js. Shades run from one colour to the other. All are light enough for dark text. */
static const struct {
    unsigned from, to;
} kinds[FRAME_KIND_COUNT] = {
    [FRAME_SMALLTALK] = {0xfb9a62, 0xfcd97c}, [FRAME_VM] = {0x82b8f0, 0xaad4f8},
    [FRAME_GC] = {0xbfa0f0, 0xd6c0f8},        [FRAME_LIBRARY] = {0x7ccfa0, 0xb0e3ac},
    [FRAME_KERNEL] = {0xf08ea6, 0xf8b4c4},    [FRAME_MISSING] = {0xb0b0b0, 0xb0b0b0},
    [FRAME_GROUP] = {0xd9dee6, 0xd9dee6},
};

static unsigned blend(unsigned from_colour, unsigned to_colour, unsigned shade)
{
    unsigned colour = 0;
    for (unsigned shift = 0; shift < 24; shift += 8) {
        unsigned from = from_colour >> shift & 0xFF, to = to_colour >> shift & 0xFF;
        colour |= (from * (SHADES - shade) + to * shade) / SHADES << shift;
    }
    return colour;
}

static unsigned shade_of(enum frame_kind kind, unsigned shade)
{
    return blend(kinds[kind].from, kinds[kind].to, shade);
}

unsigned flamegraph_change_colour(double before, double after)
{
    double low = before < after ? before : after, high = before < after ? after : before;
    unsigned shade = high > 0 ? (unsigned)(SHADES * (1 - low / high) + 0.5) : 0;
    return blend(UNCHANGED_COLOUR, after > before ? GROWN_COLOUR : SHRUNK_COLOUR, shade);
}

/* The hash is not util/map.h's, which differs from run to run: a class keeps its colour in every graph. */
unsigned flamegraph_colour(const struct profile_frame *frame)
{
    const char *name = method_of_frame_name(frame_plain_name(frame));
    size_t size = frame->kind == FRAME_SMALLTALK ? strcspn(name, "> ") : strlen(name);
    uint32_t hash = 2166136261u;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)name[i]) * 16777619u;
    return shade_of(frame->kind, (hash >> 8) % (SHADES + 1));
}

static bool is_note(const struct profile_label *label)
{
    return strcmp(label->key, PROFILE_NOTE_KEY) == 0;
}

unsigned flamegraph_header_height(const struct profile *profile, const struct diff *diff)
{
    unsigned height = FACTS_Y + LEGEND_HEIGHT + (diff ? LINE_HEIGHT : 0);
    ARRAY_FOREACH (label, &profile->labels)
        height += is_note(label) ? LINE_HEIGHT : 0;
    return height;
}

static void write_text(FILE *out, const char *class, unsigned y, const char *text)
{
    fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%u\">", class, FLAMEGRAPH_MARGIN, y);
    quote_write_xml(out, text);
    fputs("</text>\n", out);
}

/* Each kind that occurs, with its share of the own time. */
static void write_legend(const struct call_tree *tree, unsigned y, FILE *out)
{
    uint64_t own[FRAME_KIND_COUNT] = {0};
    bool occurs[FRAME_KIND_COUNT] = {0};
    ARRAY_FOREACH (node, &tree->nodes) {
        if (node->frame) {
            own[node->frame->kind] += node->self;
            occurs[node->frame->kind] = true;
        }
    }
    double x = FLAMEGRAPH_MARGIN, total = (double)tree->nodes.items[CALL_TREE_TOP].total;
    for (enum frame_kind kind = FRAME_SMALLTALK; kind < FRAME_GROUP; kind++) {
        if (!occurs[kind])
            continue;
        AUTO_FREE char *share = xasprintf("%.1f%%", 100 * (double)own[kind] / total);
        fprintf(out,
                "<g class=\"legend\" data-kind=\"%s\" transform=\"translate(%.0f %u)\">"
                "<title>The share in which the innermost frame is of this kind</title>" SWATCH
                "<text x=\"17\"><tspan>%s</tspan> <tspan class=\"share\">%s</tspan></text></g>\n",
                frame_kind_name(kind), x, y, shade_of(kind, SHADES / 2), frame_kind_title(kind), share);
        x += 46 + LEGEND_CHARACTER_WIDTH * (double)(strlen(frame_kind_title(kind)) + strlen(share));
    }
}

static void write_change_legend(unsigned y, FILE *out)
{
    static const struct {
        const char *title;
        double before, after;
    } steps[] = {
        {"Gone", 1, 0}, {"Half the share", 2, 1}, {"The same", 1, 1}, {"Twice the share", 1, 2}, {"New", 0, 1}};
    double x = FLAMEGRAPH_MARGIN;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        fprintf(out, "<g transform=\"translate(%.0f %u)\">" SWATCH "<text x=\"17\">%s</text></g>\n", x, y,
                flamegraph_change_colour(steps[i].before, steps[i].after), steps[i].title);
        x += 40 + LEGEND_CHARACTER_WIDTH * (double)strlen(steps[i].title);
    }
}

void flamegraph_write_header(const struct profile *profile, const struct call_tree *tree, const struct diff *diff,
                             const char *title, FILE *out)
{
    fprintf(out, "<g id=\"header\">\n<rect class=\"paper\" width=\"100%%\" height=\"%u\"/>\n",
            flamegraph_header_height(profile, diff) - 2);
    AUTO_FREE char *facts = profile_describe(profile);
    write_text(out, "title", TITLE_Y, title);
    write_text(out, "facts", FACTS_Y, diff ? diff->descriptions[DIFF_BEFORE] : facts);
    unsigned y = FACTS_Y;
    if (diff)
        write_text(out, "facts", y += LINE_HEIGHT, diff->descriptions[DIFF_AFTER]);
    ARRAY_FOREACH (label, &profile->labels) {
        if (is_note(label))
            write_text(out, "note", y += LINE_HEIGHT, label->value);
    }
    y += LEGEND_HEIGHT - 15;
    if (diff)
        write_change_legend(y, out);
    else
        write_legend(tree, y, out);
    fputs("</g>\n", out);
}
