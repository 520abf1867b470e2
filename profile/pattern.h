/* A pattern for frame names. It matches anywhere in a name. `*` or `.*` stands for any text, `|` separates
 * alternatives, `^` and `$` tie one to the name's ends, and `\` makes the next character plain.
 *
 * It is not a regular expression, because names are full of brackets and plus signs, and because the daemon runs
 * patterns for any user: this one takes linear time. */
#pragma once

#include "util/array.h"
#include "util/log.h"

#define PATTERN_MAX_SIZE 1024

struct pattern_choice {
    ARRAY(char *) pieces; /* what lies between the stars */
    bool at_start, at_end, has_space;
};

/* A zeroed pattern matches nothing. */
struct pattern {
    ARRAY(struct pattern_choice) choices;
};

/* NULL gives a zeroed pattern, and so does a failure, which is -EINVAL. */
int pattern_parse(struct pattern *pattern, const char *text, struct error *error);
void pattern_free(struct pattern *pattern);

bool pattern_matches(const struct pattern *pattern, const char *name);
/* The same, by the alternatives that hold a space. */
bool pattern_matches_by_phrase(const struct pattern *pattern, const char *name);
