#include "daemon/record/selection.h"

#include "daemon/host/clock.h"
#include "util/clock.h"
#include "util/text.h"

#include <errno.h>
#include <stdio.h>

enum {
    /* `squeak ... & st-spyctl record -p $!` names a launcher that has yet to start its VM. */
    LAUNCHER_GRACE_MS = 1500,
    LAUNCHER_POLL_MS = 50,
};

struct vm_list {
    struct vm_info *items;
    size_t count;
};

static void refresh(struct vm_list *vms, struct engine *engine, const struct caller *caller)
{
    free(vms->items);
    engine_sync(engine, caller->uid);
    vms->items = engine_list(engine, caller->uid, &vms->count);
}

static bool is_below(const struct vm_info *vm, uint32_t pid, bool through_vms)
{
    for (uint32_t i = 0; i < vm->ancestor_count; i++) {
        if (!through_vms && vm->ancestors[i] == vm->vm_ancestor)
            return false;
        if (vm->ancestors[i] == pid)
            return true;
    }
    return false;
}

static int open_ancestor(struct selection *selection, uint32_t pid)
{
    selection->ancestor = task_open(pid);
    if (!selection->ancestor)
        return -errno;
    selection->ancestor_start_ticks = proc_start_ticks(pid);
    return 0;
}

static uint64_t ancestor_age_ns(const struct selection *selection)
{
    return clock_age_of(selection->ancestor_start_ticks);
}

static bool ancestor_has_exited(struct selection *selection)
{
    if (!selection->ancestor_gone_ns && task_has_exited(selection->ancestor))
        selection->ancestor_gone_ns = steady_ns();
    return selection->ancestor_gone_ns != 0;
}

/* Whether the ancestor's pid still meant that process when `vm` began. A brief VM may be found only after both have
 * gone. */
static bool ancestor_is_current(struct selection *selection, const struct vm_info *vm)
{
    return !ancestor_has_exited(selection) ||
           (vm->started_ns <= selection->ancestor_gone_ns && !task_was_replaced(selection->ancestor));
}

bool selection_wants(struct selection *selection, const struct vm_info *vm)
{
    const struct target *target = &selection->target;
    if ((target->kind != TARGET_PID || !selection->ancestor) && target_names(target, vm, selection->daemon_labels))
        return true;
    if (!selection->ancestor || !caller_sees(&target->caller, vm->uid))
        return false;
    ARRAY_FOREACH (id, &selection->excluded) {
        if (strcmp(id->text, vm->id) == 0)
            return false;
    }
    bool is_related = vm->pid == selection->ancestor->pid
                          ? target->kind != TARGET_VM
                          : is_below(vm, selection->ancestor->pid, target->subprocesses);
    return is_related && ancestor_is_current(selection, vm);
}

bool selection_is_closed(struct selection *selection)
{
    return selection->target.kind == TARGET_VM || (selection->ancestor && ancestor_has_exited(selection));
}

/* A VM that is older than the ancestor descends from an earlier holder of its pid. */
static void exclude_earlier_vms(struct selection *selection, const struct vm_list *vms)
{
    ARRAY_FOREACH (vm, vms) {
        if (!is_below(vm, selection->ancestor->pid, true) && vm->pid != selection->ancestor->pid)
            continue;
        if (selection->target.kind == TARGET_LAUNCHED || proc_start_ticks(vm->pid) < selection->ancestor_start_ticks) {
            struct selection_id id;
            memcpy(id.text, vm->id, sizeof id.text);
            ARRAY_PUSH(&selection->excluded, id);
        }
    }
}

static const struct vm_info *first_named(const struct selection *selection, const struct vm_list *vms)
{
    ARRAY_FOREACH (vm, vms) {
        if (target_names(&selection->target, vm, selection->daemon_labels))
            return vm;
    }
    return NULL;
}

/* Returns a wanted VM, preferring one that can be sampled; or NULL. */
static const struct vm_info *best_wanted(struct selection *selection, const struct vm_list *vms)
{
    const struct vm_info *best = NULL;
    ARRAY_FOREACH (vm, vms) {
        if ((!best || best->status == VM_UNSUPPORTED) && selection_wants(selection, vm))
            best = vm;
    }
    return best;
}

static int check_supported(const struct selection *selection, const struct vm_info *vm, struct error *error)
{
    if (vm->status != VM_UNSUPPORTED)
        return 0;
    return error_set(error, -ENOTSUP, "the VM with pid %u cannot be profiled: %s",
                     caller_shown_pid(&selection->target.caller, vm), vm->reason);
}

static int open_pid(struct selection *selection, const struct vm_list *vms, struct error *error)
{
    const struct target *target = &selection->target;
    const struct caller *caller = &target->caller;
    const struct vm_info *named = first_named(selection, vms);
    uint32_t pid = named ? named->pid : target->process;
    int result = pid ? open_ancestor(selection, pid) : -ESRCH;
    if (result < 0 && result != -ESRCH)
        return error_set(error, result, "the daemon cannot watch pid %u: %s", target->pid, strerror(-result));
    if (result < 0 || (!named && !caller_sees(caller, selection->ancestor->users.owner))) {
        task_release(selection->ancestor);
        selection->ancestor = NULL;
        return error_set(error, -ESRCH, "there is no process %swith pid %u; 'st-spyctl list' shows the VMs%s",
                         caller->uid ? "of yours " : "", target->pid,
                         caller->uid ? ", and only root sees other users'" : "");
    }
    exclude_earlier_vms(selection, vms);
    return 0;
}

static uint32_t shown_pid(const struct caller *caller, uint32_t pid)
{
    bool is_inside = caller->pid_namespace && proc_pid_namespace(pid) == caller->pid_namespace;
    return (is_inside ? proc_inner_pid(pid) : 0) ?: pid;
}

struct unexamined *selection_unexamined(struct engine *engine, const struct caller *caller, size_t *count)
{
    struct unexamined *first = engine_list_unexamined(engine, caller->uid, false, count);
    for (size_t i = 0; i < *count && i < ENGINE_MAX_UNEXAMINED; i++)
        first[i].pid = shown_pid(caller, first[i].pid);
    return first;
}

static bool is_or_descends_from(uint32_t pid, uint32_t ancestor)
{
    for (int depth = 0; pid && pid != ancestor && depth < VM_MAX_ANCESTORS; depth++)
        pid = proc_parent(pid);
    return pid == ancestor;
}

int selection_check_examined(const struct target *target, struct engine *engine, struct error *error)
{
    if (target->kind != TARGET_PID || !target->process)
        return 0;
    size_t count;
    AUTO_FREE struct unexamined *first = engine_list_unexamined(engine, target->caller.uid, true, &count);
    for (size_t i = 0; i < count && i < ENGINE_MAX_UNEXAMINED; i++) {
        if (is_or_descends_from(first[i].pid, target->process))
            return error_set(error, -EAGAIN, "pid %u could not be examined yet, and is tried again: %s",
                             shown_pid(&target->caller, first[i].pid), first[i].reason.message);
    }
    if (count <= ENGINE_MAX_UNEXAMINED)
        return 0;
    return error_set(error, -EAGAIN,
                     "pid %u is not known as a VM, but %zu processes could not be examined yet; for one of them, %s",
                     target->pid, count, first[0].reason.message);
}

static int resolve_pid(struct selection *selection, struct vm_list *vms, struct engine *engine, struct error *error)
{
    const struct target *target = &selection->target;
    int result = open_pid(selection, vms, error);
    if (result < 0)
        return result;
    const struct vm_info *best = best_wanted(selection, vms);
    for (int waited = 0; !best && !target->subprocesses && waited < LAUNCHER_GRACE_MS; waited += LAUNCHER_POLL_MS) {
        if (ancestor_age_ns(selection) >= LAUNCHER_GRACE_MS * NS_PER_MS)
            break;
        usleep(LAUNCHER_POLL_MS * 1000);
        refresh(vms, engine, &target->caller);
        best = best_wanted(selection, vms);
    }
    if (best)
        return check_supported(selection, best, error);
    if (target->subprocesses)
        return 0;
    if ((result = selection_check_examined(target, engine, error)) < 0)
        return result;
    char raw_name[32], name[64], thread[48] = "";
    task_read_thread_name(selection->ancestor, selection->ancestor->pid, raw_name, sizeof raw_name);
    text_copy_clean(name, sizeof name, raw_name);
    if (target->is_thread)
        snprintf(thread, sizeof thread, ", of which %u is a thread,", target->pid);
    return error_set(error, -ENOTSUP,
                     "pid %u (%s)%s is not an OpenSmalltalk VM, and has none below it; 'st-spyctl list' shows the VMs, "
                     "and --subprocesses waits for those that it starts",
                     shown_pid(&target->caller, selection->ancestor->pid), name, thread);
}

static int resolve_id(struct selection *selection, const struct vm_list *vms, struct error *error)
{
    const struct vm_info *vm = first_named(selection, vms);
    if (!vm) {
        AUTO_FREE char *what = target_describe(&selection->target);
        return error_set(error, -ESRCH,
                         "no %s is running; 'st-spyctl list --past' shows the ids, and --last reads history", what);
    }
    if (selection->target.subprocesses && open_ancestor(selection, vm->pid) == 0)
        exclude_earlier_vms(selection, vms);
    return check_supported(selection, vm, error);
}

static int resolve_launched(struct selection *selection, const struct vm_list *vms, struct error *error)
{
    const struct caller *caller = &selection->target.caller;
    if (!caller->pid || open_ancestor(selection, caller->pid) < 0)
        return error_set(error, -EINVAL,
                         "the daemon cannot see the calling process, and so not what it launches; use the daemon's "
                         "socket from its own pid namespace or one below, or select the VM by image or label");
    exclude_earlier_vms(selection, vms);
    return 0;
}

int selection_init(struct selection *selection, struct target *target, const struct recording_source *source,
                   struct error *error)
{
    *selection = (struct selection){.target = *target, .daemon_labels = source->labels};
    *target = (struct target){0};

    struct vm_list vms = {0};
    refresh(&vms, source->engine, &selection->target.caller);

    int result = 0;
    if (selection->target.kind == TARGET_PID)
        result = resolve_pid(selection, &vms, source->engine, error);
    else if (selection->target.kind == TARGET_VM)
        result = resolve_id(selection, &vms, error);
    else if (selection->target.kind == TARGET_LAUNCHED)
        result = resolve_launched(selection, &vms, error);
    free(vms.items);
    return result;
}

void selection_free(struct selection *selection)
{
    target_free(&selection->target);
    task_release(selection->ancestor);
    ARRAY_FREE(&selection->excluded);
}

static void keep_wanted(struct selection *selection, struct vm_list *vms)
{
    size_t kept = 0;
    ARRAY_FOREACH (vm, vms) {
        if (selection_wants(selection, vm))
            vms->items[kept++] = *vm;
    }
    vms->count = kept;
}

struct vm_info *selection_list(const struct target *target, const struct recording_source *source, size_t *count)
{
    struct selection selection = {.target = *target, .daemon_labels = source->labels};
    struct vm_list vms = {0};
    refresh(&vms, source->engine, &target->caller);
    /* If these fail, the selection has no ancestor, and wants only the VMs that the target names directly. */
    if (target->kind == TARGET_PID)
        open_pid(&selection, &vms, NULL);
    else if (target->kind == TARGET_VM)
        resolve_id(&selection, &vms, NULL);
    keep_wanted(&selection, &vms);
    selection.target = (struct target){0};
    selection_free(&selection);
    *count = vms.count;
    return vms.items;
}

static int pick_only_vm(struct selection *selection, struct engine *engine, struct vm_info *picked, struct error *error)
{
    struct vm_list vms;
    AUTO_FREE struct vm_info *running = vms.items = engine_list(engine, selection->target.caller.uid, &vms.count);
    keep_wanted(selection, &vms);
    if (vms.count == 0)
        return error_set(error, -ESRCH, "the VM has just ended");
    if (vms.count > 1)
        return error_set(error, -EINVAL, "pid %u has %zu VMs below it; name one of them, as 'st-spyctl list' shows it",
                         selection->target.pid, vms.count);
    *picked = running[0];
    return 0;
}

int selection_find_one(struct target *target, const struct recording_source *source, struct vm_info *vm,
                       struct error *error)
{
    struct selection selection;
    int result = selection_init(&selection, target, source, error);
    if (result == 0)
        result = pick_only_vm(&selection, source->engine, vm, error);
    selection_free(&selection);
    return result;
}
