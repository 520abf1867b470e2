#include "daemon/serve/target_parameters.h"

#include "util/setting.h"

#include <errno.h>
#include <stdio.h>

enum {
    /* Patterns are matched on the engine's loop, which a long one would hold up. */
    MAX_GLOB_LENGTH = 512,
    MAX_GLOBS = 8,
};

static int set_vm_id(struct target *target, const char *id, struct error *error)
{
    if (strlen(id) >= sizeof target->vm_id)
        return error_set(error, -EINVAL, "'%.60s' is too long for a VM's id; 'st-spyctl list' shows the ids", id);
    snprintf(target->vm_id, sizeof target->vm_id, "%s", id);
    target->kind = TARGET_VM;
    return 0;
}

static int add_image(struct target *target, const char *pattern, struct error *error)
{
    if (strlen(pattern) > MAX_GLOB_LENGTH)
        return error_set(error, -EINVAL, "image: a pattern may be at most %d bytes long", MAX_GLOB_LENGTH);
    if (target->images.count == MAX_GLOBS)
        return error_set(error, -EINVAL, "image: give at most %d patterns", MAX_GLOBS);
    ARRAY_PUSH(&target->images, xstrdup(pattern));
    return 0;
}

static int parse_image_and_labels(struct target *target, const struct parameters *parameters, struct error *error)
{
    ARRAY_FOREACH (parameter, &parameters->all) {
        if (strcmp(parameter->name, "image") == 0 && add_image(target, parameter->value, error) < 0)
            return -EINVAL;
        if (strcmp(parameter->name, "label") != 0)
            continue;
        if (parameter->value[0] == '=' || !strchr(parameter->value, '='))
            return error_set(error, -EINVAL, "label: '%.60s' is not KEY=VALUE", parameter->value);
        ARRAY_PUSH(&target->labels, xstrdup(parameter->value));
    }
    return 0;
}

int target_parse(struct target *target, const struct parameters *parameters, const struct caller *caller,
                 struct error *error)
{
    *target = (struct target){.caller = *caller};
    bool all = false, launched = false;
    if (parameter_number(parameters, "pid", 1, INT32_MAX, &target->pid, error) < 0 ||
        parameter_flag(parameters, "all", &all, error) < 0 ||
        parameter_flag(parameters, "launched", &launched, error) < 0 ||
        parameter_flag(parameters, "subprocesses", &target->subprocesses, error) < 0 ||
        parse_image_and_labels(target, parameters, error) < 0)
        return -EINVAL;

    const char *id = parameter_text(parameters, "vm");
    bool is_matching = target->images.count || target->labels.count;
    if ((target->pid != 0) + (id != NULL) + is_matching + all + launched > 1)
        return error_set(error, -EINVAL, "give one target; only image and label can be combined");
    if (id)
        return set_vm_id(target, id, error);
    if (target->pid)
        target_set_pid(target, target->pid);
    else if (launched)
        target->kind = TARGET_LAUNCHED;
    else if (all || is_matching)
        target->kind = TARGET_MATCHING;
    return 0;
}

int target_require(struct target *target, const struct parameters *parameters, const struct caller *caller,
                   struct error *error)
{
    int result = target_parse(target, parameters, caller, error);
    if (result == 0 && target->kind == TARGET_NONE)
        return error_set(error, -EINVAL, "say which VMs: pid=PID, vm=ID, image=GLOB, label=KEY=VALUE or all=1");
    return result;
}

int target_parse_name(struct target *target, const char *name, const struct caller *caller, struct error *error)
{
    *target = (struct target){.caller = *caller, .kind = TARGET_PID};
    if (strncasecmp(name, "0x", 2) != 0 && name[strspn(name, "0123456789")])
        return set_vm_id(target, name, error);
    int result = setting_parse_number(name, 1, INT32_MAX, &target->pid, error);
    if (result >= 0)
        target_set_pid(target, target->pid);
    return result;
}
