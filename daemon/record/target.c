#include "daemon/record/target.h"

#include "daemon/host/proc.h"
#include "daemon/model/labels.h"
#include "util/buffer.h"

#include <fnmatch.h>

void target_set_pid(struct target *target, uint32_t pid)
{
    uint64_t pid_namespace = target->caller.pid_namespace;
    uint32_t id = pid_namespace ? proc_find_in_namespace(pid_namespace, pid) : pid;
    target->kind = TARGET_PID;
    target->pid = pid;
    target->process = id ? proc_process_of_thread(id) : 0;
    target->is_thread = target->process && target->process != id;
}

void target_free(struct target *target)
{
    ARRAY_FOREACH (label, &target->labels)
        free(*label);
    ARRAY_FREE(&target->labels);
    ARRAY_FOREACH (image, &target->images)
        free(*image);
    ARRAY_FREE(&target->images);
}

/* Whether `name` is the last parts of the path's first `length` bytes. */
static bool ends_in(const char *path, size_t length, const char *name)
{
    size_t rest = length - strlen(name);
    return rest <= length && strncmp(path + rest, name, strlen(name)) == 0 && (rest == 0 || path[rest - 1] == '/');
}

/* People leave out the first folders, and the ending. */
static bool is_short_for(const char *name, const char *path)
{
    const char *ending = strrchr(path, '.');
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    return ends_in(path, strlen(path), name) ||
           (ending && strcmp(ending, ".image") == 0 && ends_in(path, ending - path, name));
}

/* A name is also taken literally, since it may hold brackets. */
static bool path_matches(const char *pattern, const char *path)
{
    const char *slash = strrchr(path, '/');
    return fnmatch(pattern, path, 0) == 0 || (slash && fnmatch(pattern, slash + 1, 0) == 0) ||
           is_short_for(pattern, path);
}

static bool image_matches(const char *pattern, const struct vm_info *vm)
{
    for (const char *at = vm->former_images, *end; (end = strstr(at, VM_NAME_END)); at = end + strlen(VM_NAME_END)) {
        AUTO_FREE char *former = xasprintf("%.*s", (int)(end - at), at);
        if (path_matches(pattern, former))
            return true;
    }
    return path_matches(pattern, vm->image);
}

bool target_names(const struct target *target, const struct vm_info *vm, const char *daemon_labels)
{
    if (!caller_sees(&target->caller, vm->uid) || target->kind == TARGET_LAUNCHED)
        return false;
    if (target->kind == TARGET_PID)
        return caller_pid_of(&target->caller, vm) == target->pid ||
               (target->is_thread && vm->pid == target->process && !vm->ended_ns);
    if (target->kind == TARGET_VM)
        return strcmp(vm->id, target->vm_id) == 0;
    ARRAY_FOREACH (label, &target->labels) {
        if (!labels_have(daemon_labels, vm->labels, *label) && !labels_imply(daemon_labels, vm, *label))
            return false;
    }
    ARRAY_FOREACH (image, &target->images) {
        if (image_matches(*image, vm))
            return true;
    }
    return target->images.count == 0;
}

char *target_describe(const struct target *target)
{
    struct buffer words = {0};
    buffer_append_text(&words, target->caller.uid == 0 ? "VM" : "VM of yours");
    if (target->kind == TARGET_PID)
        buffer_printf(&words, " with pid %u", target->pid);
    if (target->kind == TARGET_VM)
        buffer_printf(&words, " with id '%s'", target->vm_id);
    ARRAY_FOREACH (image, &target->images)
        buffer_printf(&words, " %s '%.100s'", image == target->images.items ? "with image" : "or", *image);
    ARRAY_FOREACH (label, &target->labels)
        buffer_printf(&words, " %s label '%.60s'",
                      target->images.count || label != target->labels.items ? "and" : "with", *label);
    return buffer_take(&words);
}
