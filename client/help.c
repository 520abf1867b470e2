#include "client/help.h"

#include "profile/format.h"

static void print_options(const struct option_spec *table, FILE *out)
{
    for (const struct option_spec *spec = table; spec->name; spec++) {
        AUTO_FREE char *letter = spec->letter ? xasprintf("-%c,", spec->letter) : xstrdup("");
        AUTO_FREE char *name = xasprintf("--%s %s", spec->name, spec->value_name ? spec->value_name : "");
        fprintf(out, "  %-3s %-22s %s\n", letter, name, spec->help);
    }
}

void help_print_overview(FILE *out)
{
    fputs("Profiles OpenSmalltalk VMs through the daemon st-spyd.\n\n"
          "Usage: st-spyctl COMMAND [OPTION]...\n\nCommands:\n",
          out);
    for (const struct command *const *command = commands; *command; command++)
        fprintf(out, "  %-12s %s\n", (*command)->name, (*command)->summary);
    fputs("\nOptions:\n", out);
    print_options(common_options, out);
    fputs("\nExamples:\n"
          "  st-spyctl list\n"
          "  st-spyctl record -p 4242 -d 10 -o profile.svg\n"
          "  st-spyctl top --all\n"
          "\n'st-spyctl COMMAND --help' describes a command.\n",
          out);
}

void help_print_command(const struct command *command, FILE *out)
{
    fprintf(out, "%s.\n\nUsage: st-spyctl %s %s\n\n", command->summary, command->name, command->synopsis);
    for (const struct option_spec *const *table = command->options; *table; table++) {
        print_options(*table, out);
        fputc('\n', out);
    }
    print_options(common_options, out);
    if (command->writes_profile) {
        fputs("\nFormats:\n", out);
        for (size_t i = 0; i < format_count; i++)
            fprintf(out, "  %-12s %-18s %s\n", formats[i].name, formats[i].endings[0], formats[i].summary);
    }
    if (command->details)
        fprintf(out, "\n%s", command->details);
}
