/* The life of one VM in the engine. */
#include "daemon/engine/internal.h"

#include <stdio.h>
#include <sys/epoll.h>

/* So that one user's programs cannot take every slot. */
enum {
    MAX_VMS_OF_ONE_USER = MAX_VMS / 2
};

static void judge(struct vm *vm)
{
    struct vm_info *info = &vm->info;
    const struct elf_facts *facts = vm->binary->vm_facts;
    info->is_stand_in = facts->build.landmarks[COG_STAND_IN].address != 0;
    snprintf(info->vm_family, sizeof info->vm_family, "%s", facts->build.version->family);
    if (facts->is_foreign) {
        info->status = VM_UNSUPPORTED;
        snprintf(info->reason, sizeof info->reason, "it is %s; run a 64-bit image on a 64-bit x86 VM",
                 facts->is_32_bit ? "a 32-bit VM" : "built for another processor");
    } else if (!cog_build_can_walk(&facts->build, info->reason, sizeof info->reason)) {
        info->status = VM_NATIVE_ONLY;
    }
}

static void set_version(struct vm_info *info, const char *version)
{
    const char *label = info->is_stand_in && !strcasestr(version, "stand-in") ? "stand-in " : "";
    snprintf(info->vm_version, sizeof info->vm_version, "%s%.*s", label,
             (int)(sizeof info->vm_version - strlen(label) - 1), version);
}

static struct vm_slot *take_slot(struct engine *engine, struct vm *vm)
{
    size_t same_user = 0;
    ARRAY_FOREACH (other, &engine->vms)
        same_user += (*other)->info.uid == vm->info.uid;
    if (vm->info.uid != 0 && same_user >= MAX_VMS_OF_ONE_USER)
        return NULL;
    if (vm->info.status != VM_SAMPLED)
        return sampler_add_vm(engine->sampler, vm->info.pid, NULL, 0);

    struct cog_target target;
    cog_build_target(&vm->binary->vm_facts->build, vm->bias, &target);
    vm->fp_table = executables_acquire(engine->executables, vm->binary, vm->process);
    if (vm->fp_table < 0)
        target.fp_range_count = 0;
    return sampler_add_vm(engine->sampler, vm->info.pid, &target, vm->fp_table < 0 ? 0 : vm->fp_table);
}

static void free_vm(struct engine *engine, struct vm *vm)
{
    executables_release(engine->executables, vm->fp_table);
    task_release(vm->process);
    binary_release(vm->binary);
    address_space_free(vm->space);
    address_space_free(vm->previous_space);
    cog_image_clear(&vm->image);
    for (size_t kind = 0; kind < COUNT_OF(vm->names); kind++)
        cog_names_free(vm->names[kind]);
    buffer_free(&vm->backlog);
    ARRAY_FREE(&vm->subscriptions);
    ARRAY_FREE(&vm->running_frames);
    free(vm);
}

static struct tally *tally_of(struct engine *engine, uint32_t uid)
{
    if (!map_get(&engine->tallies, uid))
        map_put_pointer(&engine->tallies, uid, xcalloc(1, sizeof(struct tally)));
    return map_get_pointer(&engine->tallies, uid);
}

/* Takes `space`. */
void vm_start(struct engine *engine, struct task *process, const struct vm_info *info, struct address_space *space)
{
    const struct mapping *code = address_space_vm(space);
    struct vm *vm = xcalloc(1, sizeof *vm);
    vm->info = *info;
    vm->process = task_hold(process);
    vm->binary = binary_hold(code->binary);
    vm->code_address = code->start;
    vm->bias = code->bias;
    vm->space = space;
    vm->fp_table = -1;
    vm->found_ns = monotonic_ns();
    judge(vm);
    set_version(&vm->info, "");
    vm->slot = take_slot(engine, vm);
    if (!vm->slot) {
        log_warning("too many VMs: pid %u is not sampled", info->pid);
        free_vm(engine, vm);
        return;
    }

    vm->serial = vm->slot->serial;
    vm->user_tally = tally_of(engine, info->uid);
    for (size_t kind = 0; kind < COUNT_OF(vm->names); kind++)
        vm->names[kind] = cog_names_new();
    for (uint32_t i = info->ancestor_count; i-- > 0;) {
        if (map_get(&engine->vm_by_pid, info->ancestors[i]))
            vm->info.vm_ancestor = info->ancestors[i];
    }
    ARRAY_PUSH(&engine->vms, vm);
    engine->vm_by_slot[sampler_slot_index(engine->sampler, vm->slot)] = vm;
    map_put_pointer(&engine->vm_by_pid, info->pid, vm);
    epoll_ctl(engine->epoll, EPOLL_CTL_ADD, process->pidfd, &(struct epoll_event){EPOLLIN, {.ptr = vm}});
    log_debug("found %s: pid %u, %s", vm->info.id, info->pid, vm->info.executable);
    sinks_offer(engine, vm);
}

/* Takes `space`. */
void vm_replace_space(struct vm *vm, struct address_space *space)
{
    address_space_free(vm->previous_space);
    vm->previous_space = vm->space;
    vm->space = space;
    vm->switched_ns = vm->stale_ns ? vm->stale_ns : space->taken_ns;
    vm->stale_ns = vm->last_mapping_ns > space->taken_ns ? space->taken_ns : 0;
}

/* The walker makes the same test for itself, so this only says why its samples have no Smalltalk frames. */
static void judge_zones(struct vm_info *info, const struct cog_image *image)
{
    if (!image->is_loaded || info->status == VM_UNSUPPORTED)
        return;
    info->status = image->has_odd_zones ? VM_NATIVE_ONLY : VM_SAMPLED;
    snprintf(info->reason, sizeof info->reason, "%s",
             image->has_odd_zones ? "its zones of memory are not in the order of machine code, new space, old space, "
                                    "with the stack pages apart; for Smalltalk frames, " COG_USE_KNOWN_VM
                                  : "");
}

/* Takes what `image` holds. */
void vm_replace_image(struct engine *engine, struct vm *vm, struct cog_image *image)
{
    cog_image_clear(&vm->image);
    vm->image = *image;
    vm->slot->target.process_name_slot = image->process_name_slot;

    struct vm_info before = vm->info;
    /* Until then the global may hold a default, or a name as it was typed. */
    if (image->path[0] && (image->is_loaded || (vm->info.status != VM_SAMPLED && image->path[0] == '/')))
        memcpy(vm->info.image, image->path, sizeof vm->info.image);
    if (image->vm_version[0])
        set_version(&vm->info, image->vm_version);
    snprintf(vm->info.dialect, sizeof vm->info.dialect, "%s", image->dialect);
    judge_zones(&vm->info, image);
    if (strcmp(before.image, vm->info.image) != 0 || strcmp(before.vm_version, vm->info.vm_version) != 0 ||
        strcmp(before.dialect, vm->info.dialect) != 0 || before.status != vm->info.status) {
        sinks_notify(vm);
        sinks_offer(engine, vm);
    }
}

/* It has exited, or runs another program. Its last records may still be in the ring. */
void vm_stop(struct engine *engine, struct vm *vm)
{
    if (vm->is_ending)
        return;
    vm->is_ending = true;
    timers_stop(&vm->timers);
    allocations_follow(engine, vm, false);
    process_sampler_follow(engine, vm, false);
    sampler_forget_pid(engine->sampler, vm->info.pid);
    map_put_pointer(&engine->vm_by_pid, vm->info.pid, NULL);
    epoll_ctl(engine->epoll, EPOLL_CTL_DEL, vm->process->pidfd, NULL);
}

void vm_finish(struct engine *engine, struct vm *vm)
{
    waits_follow(engine, vm, false);
    vm->info.ended_ns = unix_ns();
    sinks_notify(vm);
    log_debug("%s ended", vm->info.id);
    size_t index = 0;
    while (engine->vms.items[index] != vm)
        index++;
    ARRAY_REMOVE(&engine->vms, index);
    engine->vm_by_slot[sampler_slot_index(engine->sampler, vm->slot)] = NULL;
    sampler_free_slot(engine->sampler, vm->slot);
    free_vm(engine, vm);
}
