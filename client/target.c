#include "client/target.h"

#include "client/query.h"
#include "util/clock.h"
#include "util/timestamp.h"

#include <errno.h>

const struct option_spec target_options[] = {
    {"pid", 'p', "PID", "the VM with this pid or thread id (decimal or 0x...), or those below a launcher"},
    {"vm", 0, "ID", "one run of one VM, by the id that 'list' shows"},
    {"image", 0, "GLOB", "the VMs whose image has this path or name; may be repeated"},
    {"label", 0, "KEY=VALUE", "the VMs with this label; may be repeated"},
    {"all", 'a', NULL, "every VM that you may see"},
    {"subprocesses", 's', NULL, "also the VMs that those start"},
    {0},
};

const struct option_spec range_options[] = {
    {"last", 0, "DURATION", "from history: this long, up to now"},
    {"from", 0, "TIME", "from history: 03:00, 'yesterday 23:30', 2026-03-01T03:00Z, '10m ago'"},
    {"to", 0, "TIME", "the end of --from (default: now)"},
    {0},
};

/* The daemon takes an empty parameter as absent, so an unset shell variable could widen the target. */
static int add_selectors(const struct arguments *arguments, struct buffer *query, struct error *error)
{
    unsigned pids = 0;
    ARRAY_FOREACH (option, &arguments->options) {
        const char *name = option->spec->name;
        bool is_label = strcmp(name, "label") == 0;
        if (strcmp(name, "pid") == 0 && ++pids > 1)
            return error_set(error, -EINVAL, "give one --pid; --image, --label and --all select several VMs");
        if (!is_label && strcmp(name, "image") != 0 && strcmp(name, "vm") != 0)
            continue;
        if (is_label && (*option->value == '=' || !strchr(option->value, '=')))
            return error_set(error, -EINVAL, "--label needs KEY=VALUE, not '%.60s'", option->value);
        if (!*option->value)
            return error_set(error, -EINVAL, "--%s is empty", name);
        query_add(query, name, option->value);
        /* The daemon cannot tell where a link or a relative path of the user's leads. */
        AUTO_FREE char *real_path = strcmp(name, "image") == 0 ? realpath(option->value, NULL) : NULL;
        if (real_path && strcmp(real_path, option->value) != 0)
            query_add(query, name, real_path);
    }
    return 0;
}

int target_parse(struct target *target, const struct arguments *arguments, struct buffer *query, struct error *error)
{
    *target = (struct target){
        .vm_id = arguments_value(arguments, "vm"),
        .command = arguments->operand_count > 0 ? arguments->operands : NULL,
    };
    if (arguments_number(arguments, "pid", &target->pid, error) < 0 || add_selectors(arguments, query, error) < 0)
        return -EINVAL;

    int processes = (target->pid != 0) + (target->vm_id != NULL) + (target->command != NULL);
    int kinds = processes + arguments_have(arguments, "all") +
                (arguments_have(arguments, "image") || arguments_have(arguments, "label"));
    if (kinds > 1 && target->command)
        return error_set(error, -EINVAL, "'%.60s' would be a command to launch, but there is a target already",
                         target->command[0]);
    if (kinds > 1)
        return error_set(error, -EINVAL, "give one target; only --image and --label go together");
    target->is_given = kinds == 1;

    if (arguments_have(arguments, "subprocesses") && !processes && !arguments_have(arguments, "all"))
        return error_set(error, -EINVAL, "--subprocesses needs --pid, --vm or a command to launch");
    if (target->pid)
        query_add_number(query, "pid", target->pid);
    if (arguments_have(arguments, "all"))
        query_add(query, "all", "1");
    else if (arguments_have(arguments, "subprocesses"))
        query_add(query, "subprocesses", "1");
    return 0;
}

int target_parse_required(struct target *target, const struct arguments *arguments, struct buffer *query,
                          struct error *error)
{
    int result = target_parse(target, arguments, query, error);
    if (result == 0 && !target->is_given)
        return error_set(error, -EINVAL, "say which VM, such as with --pid PID or --all; 'st-spyctl list' shows them");
    return result;
}

int target_list_vms(struct connection *connection, const struct buffer *query, cJSON **vms, struct error *error)
{
    int result = api_call(connection, "GET", "vms", query, vms, error);
    const char *note;
    for (size_t i = 0; result == 0 && (note = api_header(connection, "St-Spy-Note", i)); i++)
        log_warning("%s", note);
    return result;
}

bool target_warn_of_missing(const struct target *target, struct connection *connection)
{
    struct error ignored;
    return !target->pid && !target->vm_id && target_list_vms(connection, NULL, NULL, &ignored) == 0 &&
           api_header(connection, "St-Spy-Note", 0);
}

bool range_is_given(const struct arguments *arguments)
{
    return arguments_have(arguments, "last") || arguments_have(arguments, "from") || arguments_have(arguments, "to");
}

int range_parse(const struct arguments *arguments, struct buffer *query, struct error *error)
{
    const char *from = arguments_value(arguments, "from"), *to = arguments_value(arguments, "to");
    uint64_t last_ns = 0;
    if (arguments_duration(arguments, "last", &last_ns, error) < 0)
        return -EINVAL;
    if (last_ns && (from || to))
        return error_set(error, -EINVAL, "give --last, or --from and --to, but not both");
    if (to && !from)
        return error_set(error, -EINVAL, "--to needs --from");
    if (last_ns)
        query_add_seconds(query, "last", last_ns);
    if (!from)
        return 0;

    struct time_range range;
    int result = timestamp_parse_range(from, to, unix_ns(), &range, error);
    if (result < 0)
        return result;
    query_add_seconds(query, "from", range.from_ns);
    if (to)
        query_add_seconds(query, "to", range.to_ns);
    return 0;
}
