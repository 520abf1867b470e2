/* A command line, parsed by the tables of options that also give --help. */
#pragma once

#include "util/array.h"
#include "util/log.h"

#include <stdint.h>

/* A table of these ends with a zeroed row. A new name also goes into is_later_option(), or it breaks abbreviations. */
struct option_spec {
    const char *name;
    char letter;            /* or 0 */
    const char *value_name; /* NULL for a flag */
    const char *help;
};

struct given_option {
    const struct option_spec *spec;
    const char *value; /* "" for a flag */
};

struct arguments {
    ARRAY(struct given_option) options;
    char **operands; /* ends at NULL */
    int operand_count;
    int operands_after_dashes; /* how many of them follow a -- */
};

/* Adds the options of argv[1...] to `arguments`, and sets its operands. `tables` ends at NULL. With `stop_at_operand`,
 * all that follows the first operand is an operand too. `first_later_table` is as in struct command. */
int arguments_parse(struct arguments *arguments, const struct option_spec *const *tables,
                    const struct option_spec *first_later_table, bool stop_at_operand, int argc, char **argv,
                    struct error *error);

/* The value given last, or NULL. */
const char *arguments_value(const struct arguments *arguments, const char *name);
bool arguments_have(const struct arguments *arguments, const char *name);

/* Where the option is absent, these return 0 and leave the result as it was. All refuse zero. */
int arguments_number(const struct arguments *arguments, const char *name, uint32_t *number, struct error *error);
int arguments_rate(const struct arguments *arguments, uint32_t *rate_hz, struct error *error);
int arguments_duration(const struct arguments *arguments, const char *name, uint64_t *ns, struct error *error);
