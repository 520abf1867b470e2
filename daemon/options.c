#include "daemon/options.h"

#include "daemon/config_file.h"
#include "daemon/store/history.h"
#include "util/clock.h"
#include "util/duration.h"
#include "util/setting.h"
#include "util/text.h"

#include <errno.h>

typedef int value_parser(struct options *options, void *field, const char *text, struct error *error);

static int parse_switch(struct options *options __attribute__((unused)), void *field, const char *text,
                        struct error *error)
{
    return setting_parse_flag(text, field, error);
}

static int parse_path(struct options *options __attribute__((unused)), void *field, const char *text,
                      struct error *error __attribute__((unused)))
{
    char **path = field;
    free(*path);
    *path = xstrdup(text);
    return 0;
}

static int parse_listen(struct options *options, void *field, const char *text, struct error *error)
{
    options->listens = strcasecmp(text, "off") != 0;
    return options->listens ? tcp_address_parse(field, text, error) : 0;
}

static int parse_rate(struct options *options __attribute__((unused)), void *field, const char *text,
                      struct error *error)
{
    return setting_parse_number(text, 1, PROFILE_MAX_RATE_HZ, field, error);
}

static int parse_retention(struct options *options, void *field, const char *text, struct error *error)
{
    if (duration_parse(text, field, error) < 0)
        return -EINVAL;
    /* Someone who means days would lose their history at once. */
    if (!text[strspn(text, "0123456789.")] && options->retention_ns < 3600 * NS_PER_S)
        return error_set(error, -EINVAL, "'%.60s' would be seconds; give a unit, as in %.60sd or %.60ss", text, text,
                         text);
    if (options->retention_ns < NS_PER_S)
        return error_set(error, -EINVAL, "'%.60s' is less than a second; --no-history keeps none", text);
    return 0;
}

static int parse_store_size(struct options *options, void *field, const char *text, struct error *error)
{
    if (setting_parse_size(text, field, error) < 0)
        return -EINVAL;
    if (options->max_store_bytes < HISTORY_MIN_BYTES)
        return error_set(error, -EINVAL, "'%.60s' is less than %d MiB; give a unit, as in 500MiB", text,
                         HISTORY_MIN_BYTES >> 20);
    return 0;
}

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static void append_to_list(struct buffer *list, const char *item)
{
    buffer_printf(list, "%s%s", list->size ? "," : "", item);
}

static int parse_label(struct options *options, void *field, const char *text, struct error *error)
{
    size_t key_length = strspn(text, LETTERS_AND_DIGITS "_.-/");
    if (key_length == 0 || text[key_length] != '=' || !text[key_length + 1])
        return error_set(error, -EINVAL, "'%.60s' is not KEY=VALUE, with a key of letters, digits and _ . - /", text);
    if (strchr(text, ','))
        return error_set(error, -EINVAL, "'%.60s' holds a comma; give each label by itself", text);
    AUTO_FREE char *clean = text_clean(text);
    append_to_list(field, clean);
    if (options->labels.size >= HISTORY_LABELS_SIZE)
        return error_set(error, -EINVAL, "all labels together may have at most %d bytes", HISTORY_LABELS_SIZE - 1);
    return 0;
}

static int parse_host(struct options *options __attribute__((unused)), void *field, const char *text,
                      struct error *error)
{
    if (text[strspn(text, LETTERS_AND_DIGITS "_.-")])
        return error_set(error, -EINVAL, "'%.60s' is not a host's name; give one name, with no scheme or port", text);
    append_to_list(field, text);
    return 0;
}

static int parse_period(struct options *options __attribute__((unused)), void *field, const char *text,
                        struct error *error)
{
    if (duration_parse(text, field, error) < 0)
        return -EINVAL;
    uint64_t ns = *(uint64_t *)field;
    return ns && ns % NS_PER_S == 0 ? 0 : error_set(error, -EINVAL, "'%.60s' is not 1, 2 or more whole seconds", text);
}

static int parse_dump_interval(struct options *options, void *field, const char *text, struct error *error)
{
    options->dump_interval_ns = 0;
    if (strcasecmp(text, "off") == 0 || parse_period(options, field, text, error) == 0)
        return 0;
    return error_set(error, -EINVAL, "%s; 'off' keeps only the dumps that are asked for", error->message);
}

enum use {
    ONCE,
    REPEATED,
    FLAG_ONLY, /* not in the config file */
};

struct key {
    const char *name;
    const char *value_name; /* NULL for a switch */
    value_parser *parse;
    size_t offset;
    enum use use;
    const char *initial;
    const char *help;
};

#define AT(field) offsetof(struct options, field)

static const struct key keys[] = {
    {"socket", "PATH", parse_path, AT(socket), ONCE, "/run/st-spy/st-spy.sock", "the Unix socket"},
    {"listen", "ADDR:PORT|off", parse_listen, AT(address), ONCE, "127.0.0.1:8710", "TCP, for the page and for tokens"},
    {"state-dir", "DIR", parse_path, AT(state_dir), ONCE, "/var/lib/st-spy", "history and the tokens' keys"},
    {"rate", "HZ", parse_rate, AT(rate_hz), ONCE, "99", "samples a second for history"},
    {"retention", "DURATION", parse_retention, AT(retention_ns), ONCE, "7d", "how long history is kept"},
    {"max-store", "SIZE", parse_store_size, AT(max_store_bytes), ONCE, "1GiB", "the most disk that history takes"},
    {"dump-interval", "DURATION|off", parse_dump_interval, AT(dump_interval_ns), ONCE, "1m",
     "the time between dumps in history"},
    {"no-history", NULL, parse_switch, AT(no_history), ONCE, NULL, "sample only while a client asks for it"},
    {"label", "KEY=VALUE", parse_label, AT(labels), REPEATED, NULL, "a label for every VM; may be repeated"},
    {"tls-cert", "FILE", parse_path, AT(tls_cert), ONCE, NULL, "serve TCP with TLS: the certificate chain, as PEM"},
    {"tls-key", "FILE", parse_path, AT(tls_key), ONCE, NULL, "and its private key"},
    {"insecure-http", NULL, parse_switch, AT(insecure_http), ONCE, NULL,
     "allow an address beyond loopback without TLS"},
    {"allow-host", "NAME", parse_host, AT(allowed_hosts), REPEATED, NULL, "answer to this name too; may be repeated"},
    {"push", "URL", parse_path, AT(push.url), ONCE, NULL, "send history to this Pyroscope"},
    {"push-auth-file", "FILE", parse_path, AT(push.auth_file), ONCE, NULL, "holds USER:PASSWORD, or a bearer token"},
    {"push-tenant", "NAME", parse_path, AT(push.tenant), ONCE, NULL, "the tenant, sent as X-Scope-OrgID"},
    {"push-ca-file", "FILE", parse_path, AT(push.ca_file), ONCE, NULL,
     "the certificates to trust, if not the system's"},
    {"push-insecure-http", NULL, parse_switch, AT(push.insecure_http), ONCE, NULL, "allow an http URL beyond loopback"},
    {"push-interval", "DURATION", parse_period, AT(push.interval_ns), ONCE, "15s", "the time in one pushed profile"},
    {"push-max-age", "DURATION", parse_period, AT(push.max_age_ns), ONCE, "1h", "the oldest that the server takes"},
    {"push-by", "KEYS", parse_path, AT(push_by), ONCE, NULL, "label samples by any of vm, thread and process"},
    {"web-dir", "DIR", parse_path, AT(web_dir), ONCE, NULL, "the page's files, if not those built with st-spyd"},
    {"no-uprobes", NULL, parse_switch, AT(engine.no_uprobes), ONCE, NULL, "never patch an instruction of a VM"},
    {"allow-unsafe-kernel", NULL, parse_switch, AT(engine.allow_unsafe_kernel), ONCE, NULL,
     "run on a kernel that sampling is known to freeze"},
    {"verbose", NULL, parse_switch, AT(verbose), ONCE, NULL, "log each request, and more"},
    {"config", "FILE", parse_path, AT(config), FLAG_ONLY, NULL, "read 'key = value' lines; flags override them"},
    {"check", NULL, parse_switch, AT(only_check), FLAG_ONLY, NULL, "print the settings that would apply, and exit"},
    {"private", NULL, parse_switch, AT(is_private), FLAG_ONLY, NULL, "no history or TCP; end when standard input does"},
    {"version", NULL, parse_switch, AT(wants_version), FLAG_ONLY, NULL, "print the version"},
    {"help", NULL, parse_switch, AT(wants_help), FLAG_ONLY, NULL, "print this"},
};

static const struct key *find_key(const char *name, size_t length)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (strlen(key->name) == length && strncmp(key->name, name, length) == 0)
            return key;
    }
    return NULL;
}

/* `value` is NULL where none was given. */
static int set(struct options *options, const struct key *key, const char *value, struct error *error)
{
    if (key->value_name && (!value || !*value))
        return error_set(error, -EINVAL, "needs a value: %s", key->value_name);
    return key->parse(options, (char *)options + key->offset, value ? value : "true", error);
}

static int read_flags(struct options *options, int argc, char *const *argv, struct error *error)
{
    for (int i = 1; i < argc; i++) {
        const char *flag = strcmp(argv[i], "-h") == 0 ? "--help" : strcmp(argv[i], "-v") == 0 ? "--verbose" : argv[i];
        size_t length = strcspn(flag, "=");
        const struct key *key = strncmp(flag, "--", 2) == 0 ? find_key(flag + 2, length - 2) : NULL;
        if (!key)
            return error_set(error, -EINVAL, "there is no flag '%.60s'; 'st-spyd --help' lists the flags", flag);
        const char *value = flag[length] ? flag + length + 1 : NULL;
        if (!value && key->value_name && i + 1 < argc && strncmp(argv[i + 1], "--", 2) != 0)
            value = argv[++i];
        if (set(options, key, value, error) < 0)
            return error_set(error, -EINVAL, "--%s: %s", key->name, error->message);
    }
    return 0;
}

struct config_reader {
    struct options *options;
    unsigned line_of[COUNT_OF(keys)];
};

static int read_setting(void *context, const struct config_setting *setting, struct error *error)
{
    struct config_reader *reader = context;
    const struct key *key = find_key(setting->key, strlen(setting->key));
    if (!key)
        return error_set(error, -EINVAL, "there is no key '%.60s'; the keys are the flags of 'st-spyd --help'",
                         setting->key);
    if (key->use == FLAG_ONLY)
        return error_set(error, -EINVAL, "'%s' works only as a flag", key->name);
    unsigned *earlier_line = &reader->line_of[key - keys];
    if (key->use == ONCE && *earlier_line)
        return error_set(error, -EINVAL, "'%s' is already set on line %u; keep one", key->name, *earlier_line);
    *earlier_line = setting->line;
    if (set(reader->options, key, setting->value, error) < 0)
        return error_set(error, -EINVAL, "%s: %s", key->name, error->message);
    return 0;
}

static void set_defaults(struct options *options)
{
    *options = (struct options){0};
    buffer_append_text(&options->labels, "");
    buffer_append_text(&options->allowed_hosts, "");
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (key->initial)
            set(options, key, key->initial, NULL);
    }
}

static int check_push(struct options *options, struct error *error)
{
    struct push_options *push = &options->push;
    if (!push->url)
        return 0;
    if (strncasecmp(push->url, "http://", strlen("http://")) != 0 &&
        strncasecmp(push->url, "https://", strlen("https://")) != 0)
        return error_set(error, -EINVAL, "--push: give the server's URL, as in https://pyroscope.example.com:4040");
    if (options->no_history)
        return error_set(error, -EINVAL, "--push sends history, so it does not go with --no-history or --private");
    if (push->tenant && push->tenant[strspn(push->tenant, LETTERS_AND_DIGITS "!-_.*'()")])
        return error_set(error, -EINVAL, "--push-tenant: a tenant's name has only letters, digits and ! - _ . * ' ( )");
    if (push->interval_ns > 600 * NS_PER_S)
        return error_set(error, -EINVAL, "--push-interval may be at most 10m");
    if (push->max_age_ns < 4 * push->interval_ns || options->retention_ns < 4 * push->interval_ns)
        return error_set(error, -EINVAL, "--push-max-age and --retention must be at least 4 times --push-interval");
    if (options->push_by &&
        (group_keys_parse(&push->by, options->push_by, NULL) < 0 || group_keys_have(&push->by, GROUP_CPU)))
        return error_set(error, -EINVAL, "--push-by takes vm, thread and process, with commas");
    return 0;
}

static int check_together(struct options *options, struct error *error)
{
    if (options->is_private) {
        options->no_history = true;
        options->listens = false;
    }
    if (check_push(options, error) < 0)
        return -EINVAL;
    if (!options->tls_cert != !options->tls_key)
        return error_set(error, -EINVAL, "--tls-cert and --tls-key go together; give both");
    if (!options->listens || tcp_address_is_loopback(&options->address) || options->tls_key || options->insecure_http)
        return 0;
    AUTO_FREE char *address = tcp_address_format(&options->address, NULL);
    return error_set(error, -EINVAL,
                     "on %s, tokens and profiles would cross the network in the clear; give --tls-cert and --tls-key, "
                     "or --insecure-http if the network is trusted",
                     address);
}

int options_parse(struct options *options, int argc, char *const *argv, struct error *error)
{
    set_defaults(options);
    int result = read_flags(options, argc, argv, error);
    if (result < 0 || options->wants_help || options->wants_version)
        return result;
    if (options->config) {
        /* The flags had to be read to find the file. Now they are read again, on top of it. */
        AUTO_FREE char *path = xstrdup(options->config);
        options_free(options);
        set_defaults(options);
        if (config_file_read(path, read_setting, &(struct config_reader){.options = options}, error) < 0 ||
            read_flags(options, argc, argv, error) < 0)
            return -EINVAL;
    }
    return check_together(options, error);
}

void options_free(struct options *options)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (key->parse == parse_path)
            free(*(char **)((char *)options + key->offset));
    }
    buffer_free(&options->labels);
    buffer_free(&options->allowed_hosts);
}

static void print_list(const struct key *key, const struct buffer *list, FILE *out)
{
    AUTO_FREE char *items = xstrdup(list->data);
    for (char *rest = items; rest && *rest;)
        fprintf(out, "%s = \"%s\"\n", key->name, strsep(&rest, ","));
}

void options_print(const struct options *options, FILE *out)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        const void *field = (const char *)options + key->offset;
        if (key->use == REPEATED)
            print_list(key, field, out);
        else if (key->use == ONCE && key->parse == parse_switch)
            fprintf(out, "%s = %s\n", key->name, *(const bool *)field ? "true" : "false");
        else if (key->parse == parse_period && options->push.url)
            fprintf(out, "%s = %llus\n", key->name, *(const uint64_t *)field / NS_PER_S);
        else if (key->use == ONCE && key->parse == parse_path && *(char *const *)field)
            fprintf(out, "%s = \"%s\"\n", key->name, *(char *const *)field);
    }
    if (options->dump_interval_ns)
        fprintf(out, "dump-interval = %llus\n", options->dump_interval_ns / NS_PER_S);
    else
        fputs("dump-interval = off\n", out);
    AUTO_FREE char *address = options->listens ? tcp_address_format(&options->address, NULL) : xstrdup("off");
    fprintf(out, "listen = %s\nrate = %u\nretention = %llus\nmax-store = %llu\n", address, options->rate_hz,
            options->retention_ns / NS_PER_S, (unsigned long long)options->max_store_bytes);
}

void options_print_help(FILE *out)
{
    fputs("Usage: st-spyd [FLAG]...\n\n"
          "Samples every OpenSmalltalk VM on this host, keeps their history, and serves st-spyctl and the page.\n"
          "It needs root, stays in the foreground, and logs to standard error.\n\n",
          out);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        AUTO_FREE char *usage = xasprintf("--%s %s", key->name, key->value_name ? key->value_name : "");
        fprintf(out, "  %-30s%s", usage, key->help);
        fprintf(out, key->initial ? " (%s)\n" : "\n", key->initial);
    }
    fputs("\nExamples:\n"
          "  sudo st-spyd\n"
          "  sudo st-spyd --retention 30d --max-store 5GiB --label env=production\n"
          "  sudo st-spyd --listen 0.0.0.0:8710 --tls-cert host.pem --tls-key host.key --allow-host spy.example.com\n"
          "  sudo st-spyd --push https://pyroscope.example.com --push-auth-file /etc/st-spy/push.auth\n"
          "  st-spyd --config /etc/st-spy/st-spyd.conf --check\n",
          out);
}
