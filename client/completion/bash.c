#include "client/completion/completion.h"

/* It needs nothing of the bash-completion package, but hands a launched command to it where it is loaded. */
static const char engine[] =
    "_st_spyctl() {\n"
    "    local current=${COMP_WORDS[COMP_CWORD]} command= word i hint= options operands\n"
    "    local -A values\n"
    "    _st_spyctl_table ''\n"
    "    for ((i = 1; i < COMP_CWORD; i++)); do\n"
    "        word=${COMP_WORDS[i]}\n"
    "        if [[ $word == [=:] ]]; then\n"
    "            hint=${hint:-none} # bash splits --format=raw and KEY=VALUE into three words\n"
    "        elif [[ $hint ]]; then\n"
    "            hint=\n"
    "        elif [[ $word == -?* && $word != -- ]]; then\n"
    "            hint=${values[$word]-}\n"
    "        elif [[ ! $command ]]; then\n"
    "            [[ $word == help ]] || command=$word\n"
    "            _st_spyctl_table \"$command\"\n"
    "        elif [[ $operands == program ]]; then\n"
    "            [[ $word != -- ]] || ((i++))\n"
    "            declare -F _command_offset >/dev/null && { _command_offset \"$i\"; return; }\n"
    "            ((i == COMP_CWORD)) && hint=program || hint=files\n"
    "            break\n"
    "        fi\n"
    "    done\n"
    "    [[ $current != = ]] || current=\n"
    "    if [[ ! $hint ]]; then\n"
    "        [[ $current == -* || $operands == none ]] && hint=\"words $options\" || hint=$operands\n"
    "    fi\n"
    "    COMPREPLY=()\n"
    "    case $hint in\n"
    "    words*) mapfile -t COMPREPLY < <(compgen -W \"${hint#words}\" -- \"$current\") ;;\n"
    "    pids) mapfile -t COMPREPLY < <(cd /proc && compgen -d -X '*[!0-9]*' -- \"$current\") ;;\n"
    "    program) compopt -o default 2>/dev/null; mapfile -t COMPREPLY < <(compgen -c -- \"$current\") ;;\n"
    "    files) compopt -o filenames 2>/dev/null; mapfile -t COMPREPLY < <(compgen -f -- \"$current\") ;;\n"
    "    esac\n"
    "}\n\n"
    "complete -F _st_spyctl st-spyctl\n";

static void write_hint(FILE *out, const struct hint *hint)
{
    static const char *const names[] = {[HINT_NONE] = "none",
                                        [HINT_WORDS] = "words ",
                                        [HINT_FILES] = "files",
                                        [HINT_PIDS] = "pids",
                                        [HINT_PROGRAM] = "program"};
    fprintf(out, "'%s%s'", names[hint->kind], hint->words);
}

static void write_case(FILE *out, const struct command *command)
{
    AUTO_FREE struct option_spec *options = completion_options(command);
    struct hint hint = hint_of_operands(command);
    fprintf(out, "    '%s')\n        operands=", command ? command->name : "");
    write_hint(out, &hint);
    fputs("\n        options='", out);
    for (const struct option_spec *spec = options; spec->name; spec++)
        fprintf(out, " --%s", spec->name);
    fputs("'\n        values=(", out);
    for (const struct option_spec *spec = options; spec->name; spec++) {
        if (!spec->value_name)
            continue;
        hint = hint_of_option(command, spec);
        fprintf(out, "\n            [--%s]=", spec->name);
        write_hint(out, &hint);
        if (spec->letter) {
            fprintf(out, " [-%c]=", spec->letter);
            write_hint(out, &hint);
        }
    }
    fputs(")\n        ;;\n", out);
}

void completion_write_bash(FILE *out)
{
    fputs("# Written by `st-spyctl completions bash`.\n\n_st_spyctl_table() {\n    case $1 in\n", out);
    write_case(out, NULL);
    for (const struct command *const *command = commands; *command; command++)
        write_case(out, *command);
    fprintf(out, "    *) operands=files ;;\n    esac\n}\n\n%s", engine);
}
