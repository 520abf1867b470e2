/* The table of st-spyctl's commands. A command is one file in client/commands/ and one name in COMMANDS. */
#pragma once

#include "client/arguments.h"

/* In the order of --help. An abbreviation means the first that it fits, so add at the end. */
#define COMMANDS(X)                                                                                                    \
    X(record)                                                                                                          \
    X(top) X(dump) X(list) X(open) X(status) X(report) X(convert) X(diff) X(view) X(completions) X(heap) X(annotate)

enum {
    EXIT_USAGE = 2,
    MOST_OPTION_TABLES = 8,
};

enum operand_kind {
    OPERANDS_NONE,
    OPERANDS_WORDS,   /* such as files; options may follow them */
    OPERANDS_PROGRAM, /* a command line to launch */
};

struct command {
    const char *name;
    const char *summary;
    const char *synopsis; /* what follows the name */
    enum operand_kind operands;
    const struct option_spec *options[MOST_OPTION_TABLES + 1];
    /* From this table on, the command did not have the options at first, so they take no abbreviation from others. */
    const struct option_spec *first_later_table;
    const char *details;                           /* ends --help: examples, mostly */
    bool writes_profile;                           /* --help lists the formats */
    int (*run)(const struct arguments *arguments); /* returns the exit status */
};

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

/* Ends at NULL. */
extern const struct command *const commands[];

/* What every command takes. */
extern const struct option_spec common_options[];

/* Both print the message and return the exit status. */
int command_failed(const struct error *error);
int command_misused(const struct error *error);
