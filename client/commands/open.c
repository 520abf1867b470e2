#include "client/api.h"
#include "client/browser.h"
#include "client/command.h"
#include "client/query.h"
#include "util/timestamp.h"

#include <errno.h>

static const struct option_spec options[] = {
    {"print", 0, NULL, "only print the link"},
    {"print-token", 0, NULL, "only print the token, for --token-file on another host"},
    {"lifetime", 0, "DURATION", "how long the token works, or never (default: 24h)"},
    {"read-only", 0, NULL, "a token that cannot start or stop recordings"},
    {"revoke", 0, NULL, "make all your tokens invalid instead"},
    {0},
};

/* Only the socket gives out tokens, so a link to a URL holds the token that we were given. */
static int find_link(struct connection *connection, const struct arguments *arguments, cJSON **link,
                     struct error *error)
{
    if (connection->socket_path || arguments_have(arguments, "lifetime") || arguments_have(arguments, "read-only")) {
        AUTO_BUFFER struct buffer query = {0};
        query_add(&query, "lifetime", arguments_value(arguments, "lifetime"));
        query_add(&query, "read_only", arguments_have(arguments, "read-only") ? "1" : NULL);
        return api_call(connection, "POST", "tokens", &query, link, error);
    }
    AUTO_FREE char *url = xasprintf("%s/#token=%s", connection->url, connection->token);
    *link = cJSON_CreateObject();
    cJSON_AddStringToObject(*link, "url", url);
    cJSON_AddStringToObject(*link, "token", connection->token);
    return api_call(connection, "GET", "status", NULL, NULL, error);
}

static int run(const struct arguments *arguments)
{
    struct error error;
    const char *lifetime = arguments_value(arguments, "lifetime");
    if (lifetime && strcmp(lifetime, "never") != 0 &&
        arguments_duration(arguments, "lifetime", &(uint64_t){0}, &error) < 0)
        return command_misused(&error);
    AUTO_CONNECTION struct connection connection = {0};
    if (connection_open(&connection, arguments, RESIDENT_DAEMON, &error) < 0)
        return command_failed(&error);
    if (arguments_have(arguments, "revoke")) {
        if (api_call(&connection, "DELETE", "tokens", NULL, NULL, &error) < 0)
            return command_failed(&error);
        log_info("all your tokens and links are revoked");
        return EXIT_SUCCESS;
    }

    AUTO_JSON cJSON *link = NULL;
    if (find_link(&connection, arguments, &link, &error) < 0)
        return command_failed(&error);
    puts(json_text(link, arguments_have(arguments, "print-token") ? "token" : "url"));
    fflush(stdout);
    if (arguments_have(arguments, "print") || arguments_have(arguments, "print-token"))
        return EXIT_SUCCESS;

    if (json_ns(link, "expires"))
        log_info("whoever has this link sees %s until %s", json_number(link, "uid") > 0 ? "your VMs" : "all VMs",
                 timestamp_format(json_ns(link, "expires")).text);
    if (!browser_open(json_text(link, "url")))
        log_info("open the link in a browser; from another host, forward its port first, as with ssh -L");
    return EXIT_SUCCESS;
}

const struct command open_command = {
    .name = "open",
    .summary = "Open the daemon's page in a browser, with a link that shows your VMs",
    .synopsis = "[OPTION]...",
    .options = {options},
    .details = "Examples:\n"
               "  st-spyctl open\n"
               "  ssh shop-1 st-spyctl open --print-token --lifetime 7d > shop-1.token\n",
    .run = run,
};
