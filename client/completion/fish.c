#include "client/completion/completion.h"

static void begin_rule(FILE *out, const struct command *command)
{
    fprintf(out, "complete -c st-spyctl -n '__st_spyctl_command_is %s'", command ? command->name : "\"\"");
}

static void end_rule(FILE *out, const struct hint *hint, const char *description)
{
    if (hint->kind == HINT_WORDS)
        fprintf(out, " -a '%s'", hint->words);
    else if (hint->kind == HINT_PIDS)
        fputs(" -a '(__fish_complete_pids)'", out);
    else if (hint->kind != HINT_NONE)
        fputs(" -F", out);
    fputs(" -d '", out);
    completion_write_text(out, description, "\\");
    fputs("'\n", out);
}

static void write_options(FILE *out, const struct command *command)
{
    AUTO_FREE struct option_spec *options = completion_options(command);
    for (const struct option_spec *spec = options; spec->name; spec++) {
        struct hint hint = hint_of_option(command, spec);
        begin_rule(out, command);
        fprintf(out, " -l %s", spec->name);
        if (spec->letter)
            fprintf(out, " -s %c", spec->letter);
        if (spec->value_name)
            fputs(hint.kind == HINT_FILES ? " -r" : " -x", out);
        end_rule(out, &hint, spec->help);
    }
}

void completion_write_fish(FILE *out)
{
    fprintf(out,
            "# Written by `st-spyctl completions fish`.\n\n"
            "function __st_spyctl_command_is\n"
            "    for word in (commandline -opc)[2..]\n"
            "        if contains -- $word %s\n"
            "            test $word = \"$argv[1]\"\n"
            "            return\n"
            "        end\n"
            "    end\n"
            "    test -z \"$argv[1]\"\n"
            "end\n\n"
            "complete -c st-spyctl -f\n",
            hint_of_operands(NULL).words);
    write_options(out, NULL);
    for (const struct command *const *command = commands; *command; command++) {
        fputc('\n', out);
        begin_rule(out, NULL);
        fprintf(out, " -a %s", (*command)->name);
        end_rule(out, &(struct hint){HINT_NONE, ""}, (*command)->summary);
        struct hint hint = hint_of_operands(*command);
        if (hint.kind != HINT_NONE) {
            begin_rule(out, *command);
            end_rule(out, &hint, "");
        }
        write_options(out, *command);
    }
}
