#include "daemon/record/target.h"

#include "daemon/host/proc.h"
#include "daemon/model/labels.h"
#include "util/buffer.h"

#include <fnmatch.h>

#define IMAGE_ENDING ".image"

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

/* Whether `text` ends in `name`, which begins there with a word or with a part of a path. */
static bool ends_in_name(const char *text, size_t length, const char *name, const char *borders)
{
    size_t name_length = strlen(name);
    if (name_length > length || strncmp(text + length - name_length, name, name_length) != 0)
        return false;
    return name_length == length || strchr(borders, text[length - name_length - 1]);
}

/* People leave out the first folders, and the ending. */
static bool is_short_for(const char *name, const char *text, size_t length, const char *borders)
{
    size_t stem = length - strlen(IMAGE_ENDING);
    bool has_ending = stem < length && strncmp(text + stem, IMAGE_ENDING, strlen(IMAGE_ENDING)) == 0;
    name += strncmp(name, "./", 2) == 0 ? 2 : 0;
    return ends_in_name(text, length, name, borders) || (has_ending && ends_in_name(text, stem, name, borders));
}

/* The name that the VM was started with may be a link's, or have been changed by a "save as" since. */
static bool was_started_with(const char *name, const char *command_line)
{
    for (const char *end = command_line; (end = strstr(end, IMAGE_ENDING));) {
        end += strlen(IMAGE_ENDING);
        if (strchr(" ", end[end[0] == '/']))
            return is_short_for(name, command_line, end - command_line, "/ ");
    }
    return false;
}

static bool image_matches(const char *pattern, const struct vm_info *vm)
{
    const char *image = vm->image, *slash = strrchr(image, '/');
    /* A name is also taken literally, since it may hold brackets. */
    return fnmatch(pattern, image, 0) == 0 || (slash && fnmatch(pattern, slash + 1, 0) == 0) ||
           is_short_for(pattern, image, strlen(image), "/") || was_started_with(pattern, vm->command_line);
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
