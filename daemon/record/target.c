#include "daemon/record/target.h"

#include "daemon/model/labels.h"
#include "util/buffer.h"

#include <fnmatch.h>

void target_free(struct target *target)
{
    ARRAY_FOREACH (label, &target->labels)
        free(*label);
    ARRAY_FREE(&target->labels);
    free(target->image);
    target->image = NULL;
}

static bool image_matches(const char *pattern, const char *image)
{
    const char *slash = strrchr(image, '/');
    /* A path is also taken literally, since it may hold brackets. */
    return strcmp(pattern, image) == 0 || fnmatch(pattern, image, 0) == 0 ||
           (slash && fnmatch(pattern, slash + 1, 0) == 0);
}

bool target_names(const struct target *target, const struct vm_info *vm, const char *daemon_labels)
{
    if (!caller_sees(&target->caller, vm->uid) || target->kind == TARGET_LAUNCHED)
        return false;
    if (target->kind == TARGET_PID)
        return caller_pid_of(&target->caller, vm) == target->pid;
    if (target->kind == TARGET_VM)
        return strcmp(vm->id, target->vm_id) == 0;
    ARRAY_FOREACH (label, &target->labels) {
        if (!labels_have(daemon_labels, vm->labels, *label))
            return false;
    }
    return !target->image || image_matches(target->image, vm->image);
}

char *target_describe(const struct target *target)
{
    struct buffer words = {0};
    buffer_append_text(&words, target->caller.uid == 0 ? "VM" : "VM of yours");
    if (target->kind == TARGET_PID)
        buffer_printf(&words, " with pid %u", target->pid);
    if (target->kind == TARGET_VM)
        buffer_printf(&words, " with id '%s'", target->vm_id);
    if (target->image)
        buffer_printf(&words, " with image '%.100s'", target->image);
    ARRAY_FOREACH (label, &target->labels)
        buffer_printf(&words, " %s label '%.60s'", target->image || label != target->labels.items ? "and" : "with",
                      *label);
    return buffer_take(&words);
}
