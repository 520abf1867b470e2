#include "client/completion/completion.h"

static void write_action(FILE *out, const struct hint *hint)
{
    if (hint->kind == HINT_WORDS)
        fprintf(out, "(%s)", hint->words);
    else
        fputs(hint->kind == HINT_FILES ? "_files" : hint->kind == HINT_PIDS ? "_pids" : " ", out);
}

/* Any option may be repeated, hence the star. */
static void write_options(FILE *out, const struct command *command)
{
    AUTO_FREE struct option_spec *options = completion_options(command);
    for (const struct option_spec *spec = options; spec->name; spec++) {
        fputs("            '*'", out);
        if (spec->letter)
            fprintf(out, "{-%c%s,", spec->letter, spec->value_name ? "+" : "");
        fprintf(out, "--%s%s%s'[", spec->name, spec->value_name ? "=" : "", spec->letter ? "}" : "");
        completion_write_text(out, spec->help, "[]:\\");
        fputc(']', out);
        if (spec->value_name) {
            struct hint hint = hint_of_option(command, spec);
            fputc(':', out);
            completion_write_text(out, spec->value_name, ":\\");
            fputc(':', out);
            write_action(out, &hint);
        }
        fputs("' \\\n", out);
    }
}

static void write_case(FILE *out, const struct command *command)
{
    struct hint hint = hint_of_operands(command);
    fprintf(out, "    %s)\n        _arguments -s -S \\\n", command->name);
    write_options(out, command);
    fputs("            ", out);
    if (hint.kind == HINT_PROGRAM) {
        fputs("'(-)1:program:_command_names -e' '*:argument:_files'", out);
    } else if (hint.kind != HINT_NONE) {
        fputs("'*:argument:", out);
        write_action(out, &hint);
        fputc('\'', out);
    }
    fputs(" && return\n        ;;\n", out);
}

void completion_write_zsh(FILE *out)
{
    fputs("#compdef st-spyctl\n# Written by `st-spyctl completions zsh`.\n\n"
          "_st-spyctl() {\n"
          "    local curcontext=$curcontext state state_descr line\n"
          "    local -A opt_args\n"
          "    local -a names=(\n",
          out);
    for (const struct command *const *command = commands; *command; command++) {
        fprintf(out, "        '%s:", (*command)->name);
        completion_write_text(out, (*command)->summary, "\\");
        fputs("'\n", out);
    }
    fputs("    )\n    _arguments -C \\\n", out);
    write_options(out, NULL);
    fputs("            '(-)1:command:->command' '(-)*::argument:->arguments' && return\n"
          "    [[ $state == arguments ]] || { [[ $state == command ]] && _describe command names; return; }\n"
          "    case $words[1] in\n",
          out);
    for (const struct command *const *command = commands; *command; command++)
        write_case(out, *command);
    fputs("    esac\n}\n\n"
          "# From $fpath this file is the function's body; sourced, it registers the function.\n"
          "if [[ $funcstack[1] == _st-spyctl ]]; then _st-spyctl \"$@\"; else compdef _st-spyctl st-spyctl; fi\n",
          out);
}
