/* Completion scripts, written from the tables of commands, options and formats. One file a shell. */
#pragma once

#include "client/command.h"

#include <stdio.h>

#define COMPLETION_SHELLS "bash zsh fish"

void completion_write_bash(FILE *out);
void completion_write_zsh(FILE *out);
void completion_write_fish(FILE *out);

enum hint_kind {
    HINT_NONE,
    HINT_WORDS,
    HINT_FILES,
    HINT_PIDS,
    HINT_PROGRAM,
};

/* What to offer for a value. */
struct hint {
    enum hint_kind kind;
    char words[256]; /* with spaces; none needs quoting */
};

/* With no `command`, these are of what comes before the command's name. */
struct hint hint_of_option(const struct command *command, const struct option_spec *spec);
struct hint hint_of_operands(const struct command *command);

/* The command's own options and the common ones, as a table to free(). */
struct option_spec *completion_options(const struct command *command);

/* Writes `text` with a backslash before each of `escaped`, for the inside of single quotes. */
void completion_write_text(FILE *out, const char *text, const char *escaped);
