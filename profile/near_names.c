#include "profile/near_names.h"

#include "profile/detail.h"
#include "util/text_table.h"

#include <ctype.h>

enum {
    MOST_NAMES = 5,
    LEAST_LIKENESS = 4,
};

struct candidate {
    const char *name;
    uint64_t own, total; /* a recursion counts more than once, which is good enough for a ranking */
    size_t likeness;
};

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* A slip of the finger, another class or another selector each leave the two ends as they were, or one of them. */
static size_t likeness(const char *name, const char *wanted)
{
    size_t name_size = strlen(name), size = strlen(wanted), most = name_size < size ? name_size : size;
    size_t start = 0, end = 0;
    if (strcasestr(name, wanted))
        return size + LEAST_LIKENESS + (name_size >= size && strcasecmp(name + name_size - size, wanted) == 0);
    while (start < most && is_same_letter(name[start], wanted[start]))
        start++;
    while (start + end < most && is_same_letter(name[name_size - end - 1], wanted[size - end - 1]))
        end++;
    return start + end >= LEAST_LIKENESS ? start + end : 0;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->likeness != b->likeness)
        return a->likeness > b->likeness ? -1 : 1;
    /* By total alone, the callers that start the image would come first. */
    if (a->own != b->own)
        return a->own > b->own ? -1 : 1;
    return a->total != b->total ? (a->total > b->total ? -1 : 1) : strcmp(a->name, b->name);
}

char *near_method_names(const struct profile *profile, const char *wanted)
{
    AUTO_FREE uint64_t *totals = profile_stack_totals(profile);
    AUTO_FREE uint64_t *weights = xcalloc(profile->frames.count + 1, sizeof *weights);
    for (size_t i = 1; i < profile->stacks.count; i++)
        weights[profile->stacks.items[i].frame] += totals[i];
    AUTO_FREE uint64_t *owns = xcalloc(profile->frames.count + 1, sizeof *owns);
    ARRAY_FOREACH (sample, &profile->samples) {
        if (sample->stack != PROFILE_EMPTY_STACK)
            owns[profile->stacks.items[sample->stack].frame] += sample->weight;
    }

    struct text_table names = {0};
    ARRAY(struct candidate) candidates = {0};
    ARRAY_RESERVE(&candidates, 1);
    for (size_t i = 0; i < profile->frames.count; i++) {
        if (!weights[i] || profile->frames.items[i].kind != FRAME_SMALLTALK)
            continue;
        const char *name = method_of_frame_name(frame_plain_name(&profile->frames.items[i]));
        uint32_t index = text_table_index(&names, name);
        if (index == candidates.count)
            ARRAY_PUSH(&candidates, (struct candidate){name, .likeness = likeness(name, wanted)});
        candidates.items[index].total += weights[i];
        candidates.items[index].own += owns[i];
    }
    qsort(candidates.items, candidates.count, sizeof *candidates.items, compare_candidates);

    struct buffer list = {0};
    for (size_t i = 0; i < candidates.count && i < MOST_NAMES; i++) {
        if (candidates.items[i].likeness || !candidates.items[0].likeness)
            buffer_printf(&list, "%s'%s'", i ? ", " : "", candidates.items[i].name);
    }
    ARRAY_FREE(&candidates);
    text_table_free(&names);
    return buffer_take(&list);
}
