/* Folded stacks: the root first, ';' between frames, a space, then the weight. */
#include "profile/call_tree.h"
#include "profile/formats/writers.h"
#include "profile/merge.h"
#include "profile/summary.h"
#include "util/frame_names.h"

#define KERNEL_MARK "_[k]"

/* Readers take "name 12 5" for a line with two weights. */
static bool is_before_last_number(const char *space)
{
    return space[1] && space[1 + strspn(space + 1, "0123456789.")] == '\0';
}

/* The format has no quoting, so what a reader would take for syntax is spelled \xNN, as control characters are. */
static char *folded_name(const struct profile_frame *frame)
{
    struct buffer name = {0};
    for (const char *at = frame->name; *at; at++) {
        bool is_risky_space = *at == ' ' && (at == frame->name || !at[1] || is_before_last_number(at));
        if (*at == ';' || is_risky_space || (*at == '_' && strcmp(at, KERNEL_MARK) == 0))
            buffer_printf(&name, "\\x%02X", (unsigned)*at);
        else
            buffer_append(&name, at, 1);
    }
    if (name.size == 0)
        buffer_append_text(&name, NAME_OF_NAMELESS);
    if (frame->kind == FRAME_KERNEL)
        buffer_append_text(&name, KERNEL_MARK);
    return buffer_take(&name);
}

/* Most readers of the format take only whole numbers, so fractions stay only where a stack might otherwise vanish. */
static bool needs_fractions(const struct call_tree *tree, uint64_t one)
{
    ARRAY_FOREACH (node, &tree->nodes) {
        if (node->self && node->self < one)
            return true;
    }
    return false;
}

void raw_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct call_tree tree;
    call_tree_build(&tree, profile, &options->by);
    ARRAY(char *) names = {0};
    ARRAY_FOREACH (frame, &tree.names)
        ARRAY_PUSH(&names, folded_name(*frame));

    uint64_t one = profile_weight_of_one(profile);
    bool is_rounded = one > 1 && !needs_fractions(&tree, one);
    double remainder = 0;
    AUTO_BUFFER struct buffer line = {0};
    AUTO_FREE size_t *line_size_at = xcalloc(tree.nodes.count, sizeof *line_size_at);
    for (uint32_t id = CALL_TREE_TOP; (id = call_tree_next(&tree, id)) != CALL_TREE_TOP && !ferror(out);) {
        const struct call_node *node = &tree.nodes.items[id];
        line.size = line_size_at[node->depth - 1];
        if (node->depth > 1)
            buffer_append_text(&line, ";");
        buffer_append_text(&line, names.items[node->name]);
        line_size_at[node->depth] = line.size;
        if (node->self) {
            fwrite(line.data, 1, line.size, out);
            uint64_t weight =
                is_rounded ? round_weight((double)node->self / (double)one, &remainder) * one : node->self;
            fprintf(out, " %s\n", weight_number_format(profile, weight).text);
        }
    }

    ARRAY_FOREACH (name, &names)
        free(*name);
    ARRAY_FREE(&names);
    call_tree_free(&tree);
}
