#include "profile/pattern.h"

#include "util/buffer.h"

#include <errno.h>

static bool ends_choice(const char *at)
{
    return !*at || *at == '|';
}

/* Returns where the choice ends. */
static const char *parse_choice(struct pattern_choice *choice, const char *at)
{
    struct buffer piece = {0};
    choice->at_start = *at == '^';
    for (at += choice->at_start; !ends_choice(at); at++) {
        at += at[0] == '.' && at[1] == '*';
        choice->has_space |= *at == ' ';
        if (*at == '*')
            ARRAY_PUSH(&choice->pieces, buffer_take(&piece));
        else if (*at == '$' && ends_choice(at + 1))
            choice->at_end = true;
        else
            buffer_append(&piece, *at == '\\' && at[1] ? ++at : at, 1);
    }
    ARRAY_PUSH(&choice->pieces, buffer_take(&piece));
    return at;
}

int pattern_parse(struct pattern *pattern, const char *text, struct error *error)
{
    *pattern = (struct pattern){0};
    if (text && strlen(text) > PATTERN_MAX_SIZE)
        return error_set(error, -EINVAL, "a pattern may have at most %d bytes", PATTERN_MAX_SIZE);
    for (const char *at = text; at; at = *at ? at + 1 : NULL) {
        if (ends_choice(at)) {
            pattern_free(pattern);
            return error_set(error, -EINVAL, "the pattern '%.60s' has an empty part; write \\| for a plain bar", text);
        }
        struct pattern_choice choice = {0};
        at = parse_choice(&choice, at);
        ARRAY_PUSH(&pattern->choices, choice);
    }
    return 0;
}

void pattern_free(struct pattern *pattern)
{
    ARRAY_FOREACH (choice, &pattern->choices) {
        ARRAY_FOREACH (piece, &choice->pieces)
            free(*piece);
        ARRAY_FREE(&choice->pieces);
    }
    ARRAY_FREE(&pattern->choices);
}

static bool choice_matches(const struct pattern_choice *choice, const char *name)
{
    const char *rest = name;
    for (size_t i = 0; i < choice->pieces.count; i++) {
        const char *piece = choice->pieces.items[i], *found = strstr(rest, piece);
        size_t size = strlen(piece);
        if (found && choice->at_end && i + 1 == choice->pieces.count) {
            found += strlen(found) - size;
            found = strcmp(found, piece) == 0 ? found : NULL;
        }
        if (!found || (choice->at_start && i == 0 && found != name))
            return false;
        rest = found + size;
    }
    return true;
}

bool pattern_matches(const struct pattern *pattern, const char *name)
{
    ARRAY_FOREACH (choice, &pattern->choices) {
        if (choice_matches(choice, name))
            return true;
    }
    return false;
}

bool pattern_matches_by_phrase(const struct pattern *pattern, const char *name)
{
    ARRAY_FOREACH (choice, &pattern->choices) {
        if (choice->has_space && choice_matches(choice, name))
            return true;
    }
    return false;
}
