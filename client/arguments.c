#include "client/arguments.h"

#include "profile/profile.h"
#include "util/buffer.h"
#include "util/duration.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>

/* getopt returns this plus the option's index, where the option has no letter. */
#define FIRST_LONG_CODE 256

struct getopt_tables {
    ARRAY(struct option) names; /* one for each spec, and then one for each prefix */
    ARRAY(char *) prefixes;
    ARRAY(const struct option_spec *) specs;
    struct buffer letters;
    size_t first_later; /* of the specs */
};

static void add_spec(struct getopt_tables *tables, const struct option_spec *spec)
{
    int code = spec->letter ? spec->letter : FIRST_LONG_CODE + (int)tables->specs.count;
    ARRAY_PUSH(&tables->names,
               (struct option){spec->name, spec->value_name ? required_argument : no_argument, NULL, code});
    ARRAY_PUSH(&tables->specs, spec);
    if (spec->letter)
        buffer_printf(&tables->letters, "%c%s", spec->letter, spec->value_name ? ":" : "");
}

/* These came after the first release, in which any prefix of only one option stood for that one. */
static bool is_later_option(const struct getopt_tables *tables, size_t index)
{
    static const char *const names[] = {"detail",        "function", "group",       "hide-native",
                                        "merge-lanes",   "native",   "sample-type", "skip-shared-callers",
                                        "without-source"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(tables->specs.items[index]->name, names[i]) == 0)
            return true;
    }
    return index >= tables->first_later;
}

/* A prefix that a later option shares with just one earlier option becomes a whole name of the earlier one. */
static void keep_abbreviations(struct getopt_tables *tables)
{
    ARRAY_FOREACH (later, &tables->specs) {
        for (size_t size = 1; is_later_option(tables, later - tables->specs.items) && size < strlen((*later)->name);
             size++) {
            size_t count = 0;
            struct option earlier = {0};
            for (size_t i = 0; i < tables->specs.count; i++) {
                const struct option_spec *spec = tables->specs.items[i];
                if (!is_later_option(tables, i) && strncmp(spec->name, (*later)->name, size) == 0 && ++count == 1)
                    earlier = tables->names.items[i];
            }
            if (count != 1)
                continue;
            ARRAY_PUSH(&tables->prefixes, xasprintf("%.*s", (int)size, earlier.name));
            earlier.name = tables->prefixes.items[tables->prefixes.count - 1];
            ARRAY_PUSH(&tables->names, earlier);
        }
    }
}

static const struct option_spec *spec_for(const struct getopt_tables *tables, int code)
{
    for (size_t i = 0; i < tables->specs.count; i++) {
        if (tables->names.items[i].val == code)
            return tables->specs.items[i];
    }
    return NULL;
}

/* py-spy's options that st-spyctl does not have, each with what to know instead. */
static const char *hint_for(int letter, const char *name)
{
    static const struct {
        char letter;
        const char *name, *hint;
    } hints[] = {
        {'n', "native", "; native frames are always there, unless --smalltalk-only hides them"},
        {'g', "gil", "; without --idle, only threads that run are sampled"},
        {'l', "locals", "; st-spy shows no variables"},
        {'c', "core", "; st-spy reads only running VMs"},
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++) {
        if (letter == hints[i].letter || strcmp(name, hints[i].name) == 0)
            return hints[i].hint;
    }
    return "";
}

/* `last` is the option before the wrong one, or NULL. */
static int explain(const struct getopt_tables *tables, const char *word, const struct option_spec *last,
                   struct error *error)
{
    const struct option_spec *spec = optopt == '=' && last && !last->value_name ? last : spec_for(tables, optopt);
    if (spec && spec->value_name)
        return error_set(error, -EINVAL, "--%s needs a value: --%s %s", spec->name, spec->name, spec->value_name);
    if (spec)
        return error_set(error, -EINVAL, "--%s takes no value", spec->name);
    if (optopt)
        return error_set(error, -EINVAL, "there is no option -%c%s", optopt, hint_for(optopt, ""));
    const char *given = word + strspn(word, "-");
    size_t size = strcspn(given, "=");
    AUTO_BUFFER struct buffer meanings = {0};
    ARRAY_FOREACH (known, &tables->specs) {
        if (size > 0 && strncmp((*known)->name, given, size) == 0)
            buffer_printf(&meanings, "%s--%s", meanings.size ? ", " : "", (*known)->name);
    }
    if (meanings.size)
        return error_set(error, -EINVAL, "%.80s could be any of %s", word, meanings.data);
    return error_set(error, -EINVAL, "there is no option %.80s%s", word, hint_for(0, given));
}

int arguments_parse(struct arguments *arguments, const struct option_spec *const *tables,
                    const struct option_spec *first_later_table, bool stop_at_operand, int argc, char **argv,
                    struct error *error)
{
    struct getopt_tables known = {.first_later = SIZE_MAX};
    buffer_append_text(&known.letters, stop_at_operand ? "+:" : ":");
    for (; *tables; tables++) {
        known.first_later = *tables == first_later_table ? known.specs.count : known.first_later;
        for (const struct option_spec *spec = *tables; spec->name; spec++)
            add_spec(&known, spec);
    }
    keep_abbreviations(&known);
    ARRAY_PUSH(&known.names, (struct option){0});

    int result = 0;
    const struct option_spec *last = NULL;
    /* getopt moves the operands that came before a -- behind it. */
    AUTO_FREE char **typed = xmemdup(argv, argc * sizeof *argv);
    optind = 0; /* starts getopt afresh */
    while (result == 0) {
        int long_index = -1;
        int code = getopt_long(argc, argv, known.letters.data, known.names.items, &long_index);
        if (code == -1)
            break;
        const struct option_spec *spec = spec_for(&known, code);
        if (!spec) {
            result = explain(&known, argv[optind - 1], last, error);
            break;
        }
        /* As py-spy takes it, -p=1234 is -p 1234. To getopt, the = is part of the value. */
        bool has_equals = spec->value_name && long_index < 0 && optarg != argv[optind - 1] && *optarg == '=';
        ARRAY_PUSH(&arguments->options, (struct given_option){spec, spec->value_name ? optarg + has_equals : ""});
        last = spec;
    }
    arguments->operands = argv + optind;
    arguments->operand_count = argc - optind;
    arguments->operands_after_dashes = 0;
    const char *last_value = last ? arguments->options.items[arguments->options.count - 1].value : NULL;
    for (int i = 1; i < argc; i++) {
        if (typed[i] == argv[optind - 1] && typed[i] != last_value && strcmp(typed[i], "--") == 0)
            arguments->operands_after_dashes = argc - i - 1;
    }

    ARRAY_FOREACH (prefix, &known.prefixes)
        free(*prefix);
    ARRAY_FREE(&known.prefixes);
    ARRAY_FREE(&known.names);
    ARRAY_FREE(&known.specs);
    buffer_free(&known.letters);
    return result;
}

const char *arguments_value(const struct arguments *arguments, const char *name)
{
    const char *value = NULL;
    ARRAY_FOREACH (option, &arguments->options) {
        if (strcmp(option->spec->name, name) == 0)
            value = option->value;
    }
    return value;
}

bool arguments_have(const struct arguments *arguments, const char *name)
{
    return arguments_value(arguments, name) != NULL;
}

int arguments_number(const struct arguments *arguments, const char *name, uint32_t *number, struct error *error)
{
    const char *text = arguments_value(arguments, name);
    if (!text)
        return 0;
    char *end;
    unsigned long long value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)*text) || *end || value == 0 || value > INT32_MAX)
        return error_set(error, -EINVAL, "--%s needs a whole number above 0, not '%.60s'", name, text);
    *number = value;
    return 0;
}

int arguments_rate(const struct arguments *arguments, uint32_t *rate_hz, struct error *error)
{
    int result = arguments_number(arguments, "rate", rate_hz, error);
    if (result == 0 && arguments_have(arguments, "rate") && *rate_hz > PROFILE_MAX_RATE_HZ)
        return error_set(error, -EINVAL, "--rate may be at most %d, not %u", PROFILE_MAX_RATE_HZ, *rate_hz);
    return result;
}

int arguments_duration(const struct arguments *arguments, const char *name, uint64_t *ns, struct error *error)
{
    const char *text = arguments_value(arguments, name);
    struct error cause;
    if (text && duration_parse(text, ns, &cause) < 0)
        return error_set(error, -EINVAL, "--%s: %s", name, cause.message);
    if (text && *ns == 0)
        return error_set(error, -EINVAL, "--%s must be more than 0", name);
    return 0;
}
