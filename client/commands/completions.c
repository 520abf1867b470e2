#include "client/completion/completion.h"

#include <errno.h>

static int run(const struct arguments *arguments)
{
    static const struct {
        const char *name;
        void (*write)(FILE *out);
    } shells[] = {{"bash", completion_write_bash}, {"zsh", completion_write_zsh}, {"fish", completion_write_fish}};
    for (size_t i = 0; arguments->operand_count == 1 && i < COUNT_OF(shells); i++) {
        if (strcmp(arguments->operands[0], shells[i].name) == 0) {
            shells[i].write(stdout);
            return EXIT_SUCCESS;
        }
    }
    struct error error;
    error_set(&error, -EINVAL, "name one shell: bash, zsh or fish");
    return command_misused(&error);
}

const struct command completions_command = {
    .name = "completions",
    .summary = "Print the completion script for bash, zsh or fish",
    .synopsis = "SHELL",
    .operands = OPERANDS_WORDS,
    .details = "Examples:\n"
               "  source <(st-spyctl completions bash)\n"
               "  st-spyctl completions zsh > ~/.zfunc/_st-spyctl\n"
               "  st-spyctl completions fish > ~/.config/fish/completions/st-spyctl.fish\n",
    .run = run,
};
