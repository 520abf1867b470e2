#include "client/command.h"
#include "client/help.h"
#include "client/launch.h"

#include <errno.h>
#include <fcntl.h>

#define COMMAND_ADDRESS(name) &name##_command,
const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};

const struct option_spec common_options[] = {
    {"daemon", 0, "SOCKET|URL", "the daemon to ask (or ST_SPY_DAEMON)"},
    {"token-file", 0, "FILE", "holds the token for a URL (or ST_SPY_TOKEN_FILE, ST_SPY_TOKEN)"},
    {"ca-file", 0, "FILE", "the certificates to trust for https (or ST_SPY_CA_FILE)"},
    {"help", 'h', NULL, "show this text"},
    {"version", 'V', NULL, "show the version"},
    {0},
};

static const struct command *chosen;

int command_failed(const struct error *error)
{
    log_error("%s", error->message);
    return EXIT_FAILURE;
}

int command_misused(const struct error *error)
{
    log_error("%s", error->message);
    fprintf(stderr, "See 'st-spyctl %s%s--help'.\n", chosen ? chosen->name : "", chosen ? " " : "");
    return EXIT_USAGE;
}

static int choose_command(const char *word, struct error *error)
{
    for (const struct command *const *command = commands; *word && *command; command++) {
        if (strcmp((*command)->name, word) == 0 || (!chosen && strncmp((*command)->name, word, strlen(word)) == 0))
            chosen = *command;
    }
    return chosen ? 0 : error_set(error, -EINVAL, "there is no command '%.60s'", word);
}

static int parse_command(struct arguments *arguments, struct error *error)
{
    const struct option_spec *tables[MOST_OPTION_TABLES + 2] = {common_options};
    memcpy(tables + 1, chosen->options, sizeof chosen->options);
    int result = arguments_parse(arguments, tables, chosen->first_later_table, chosen->operands == OPERANDS_PROGRAM,
                                 arguments->operand_count, arguments->operands, error);
    if (result == 0 && chosen->operands == OPERANDS_NONE && arguments->operand_count > 0)
        return error_set(error, -EINVAL, "%s takes only options, not '%.60s'", chosen->name, arguments->operands[0]);
    return result;
}

static int run(struct arguments *arguments, int argc, char **argv)
{
    struct error error;
    if (arguments_parse(arguments, (const struct option_spec *[]){common_options, NULL}, NULL, true, argc, argv,
                        &error) < 0)
        return command_misused(&error);
    bool wants_help = arguments->operand_count > 0 && strcmp(arguments->operands[0], "help") == 0;
    arguments->operands += wants_help;
    arguments->operand_count -= wants_help;
    if (arguments->operand_count > 0 &&
        (choose_command(arguments->operands[0], &error) < 0 || parse_command(arguments, &error) < 0))
        return command_misused(&error);
    wants_help |= arguments_have(arguments, "help");

    if (arguments_have(arguments, "version")) {
        puts("st-spyctl " ST_SPY_VERSION);
        return EXIT_SUCCESS;
    }
    if (!chosen) {
        help_print_overview(wants_help ? stdout : stderr);
        return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    }
    if (wants_help) {
        help_print_command(chosen, stdout);
        return EXIT_SUCCESS;
    }
    return chosen->run(arguments);
}

/* Otherwise a socket or the output file could become descriptor 2, and get the messages. */
static void fill_closed_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDONLY); // NOLINT(android-cloexec-open): a launched command inherits it
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

/* A file within the readers' limits can need more than a user's memory limit allows. That is no bug, so it leaves no
 * core. */
static void fail_without_memory(void)
{
    _exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    end_without_memory = fail_without_memory;
    fill_closed_standard_streams();
    launch_note_inherited_descriptors();
    struct arguments arguments = {0};
    int status = run(&arguments, argc, argv);
    ARRAY_FREE(&arguments.options);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_SUCCESS && errno != EPIPE) {
        log_error("cannot write to standard output: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    return status;
}
