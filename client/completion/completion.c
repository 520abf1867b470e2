#include "client/completion/completion.h"

#include "profile/format.h"

static void add_words(struct hint *hint, const char *words)
{
    size_t length = strlen(hint->words);
    snprintf(hint->words + length, sizeof hint->words - length, "%s%s", length ? " " : "", words);
    hint->kind = HINT_WORDS;
}

struct hint hint_of_option(const struct command *command, const struct option_spec *spec)
{
    struct hint hint = {HINT_NONE, ""};
    const char *value = spec->value_name ?: "";
    if (strcmp(value, "FILE") == 0 || strcmp(value, "SOCKET|URL") == 0)
        hint.kind = HINT_FILES;
    else if (strcmp(value, "PID") == 0)
        hint.kind = HINT_PIDS;
    else if (strcmp(value, "MODE") == 0)
        add_words(&hint, "cpu wall alloc retained");
    else if (strcmp(spec->name, "detail") == 0)
        add_words(&hint, command == &top_command || command == &dump_command ? "receiver block line all none"
                                                                             : "receiver block line class all none");
    else if (strcmp(value, "KEYS") == 0)
        add_words(&hint, "vm thread process cpu");
    else if (strcmp(spec->name, "viewer") == 0)
        add_words(&hint, "speedscope firefox");
    else if (strcmp(spec->name, "sample-type") == 0)
        add_words(&hint, "cpu samples wall alloc_space alloc_objects inuse_space inuse_objects contentions delay");
    for (size_t i = 0; strcmp(value, "FORMAT") == 0 && command && command->writes_profile && i < format_count; i++)
        add_words(&hint, formats[i].name);
    return hint;
}

struct hint hint_of_operands(const struct command *command)
{
    struct hint hint = {HINT_NONE, ""};
    for (const struct command *const *each = commands; !command && *each; each++)
        add_words(&hint, (*each)->name);
    if (command == &completions_command)
        add_words(&hint, COMPLETION_SHELLS);
    else if (command && command->operands != OPERANDS_NONE)
        hint.kind = command->operands == OPERANDS_PROGRAM ? HINT_PROGRAM : HINT_FILES;
    return hint;
}

struct option_spec *completion_options(const struct command *command)
{
    ARRAY(struct option_spec) all = {0};
    for (size_t i = 0; command && command->options[i]; i++) {
        for (const struct option_spec *spec = command->options[i]; spec->name; spec++)
            ARRAY_PUSH(&all, *spec);
    }
    for (const struct option_spec *spec = common_options; spec->name; spec++)
        ARRAY_PUSH(&all, *spec);
    ARRAY_PUSH(&all, (struct option_spec){0});
    return all.items;
}

void completion_write_text(FILE *out, const char *text, const char *escaped)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\''", out);
        else
            fprintf(out, "%s%c", strchr(escaped, *text) ? "\\" : "", *text);
    }
}
