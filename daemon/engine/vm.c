/* The life of one VM in the engine. */
#include "daemon/engine/internal.h"

#include "daemon/host/clock.h"
#include "daemon/sample/collector_probes.h"

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>

enum {
    TASK_DESCRIPTORS = 4,
    FOLLOWER_DESCRIPTORS = 4, /* at most: the watchpoints */
    UPROBE_DESCRIPTORS = 4,
};

static enum vm_status status_of(const struct vm *vm, char *reason, size_t size)
{
    const struct elf_facts *facts = vm->handle->binary->vm_facts;
    if (facts->is_foreign) {
        snprintf(reason, size, "it is %s; run a 64-bit image on a 64-bit x86 VM",
                 facts->is_32_bit ? "a 32-bit VM" : "built for another processor");
        return VM_UNSUPPORTED;
    }
    if (vm->timers_failure) {
        snprintf(reason, size, "%s", vm->timers_failure);
        return VM_UNSUPPORTED;
    }
    if (!cog_build_can_walk(&facts->build, reason, size)) {
        if (vm->debug_file_failure)
            snprintf(reason, size, "it lacks symbols, and its debug file could not be read yet: %s",
                     vm->debug_file_failure);
        return VM_NATIVE_ONLY;
    }
    /* The walker makes the same test for itself, so this only says why the VM's samples have no Smalltalk frames. */
    if (vm->image.has_odd_zones) {
        snprintf(reason, size,
                 "its zones of memory are not in the order of machine code, new space, old space, "
                 "with the stack pages apart; for Smalltalk frames, " COG_USE_KNOWN_VM);
        return VM_NATIVE_ONLY;
    }
    if (vm->timers.untimed_threads)
        snprintf(reason, size, "%u of its threads are not sampled, since it had more than %d when its timers were set",
                 vm->timers.untimed_threads, MAX_TIMED_THREADS);
    return VM_SAMPLED;
}

bool vm_judge(struct vm *vm)
{
    struct vm_info *info = &vm->info;
    char reason[sizeof info->reason] = "";
    enum vm_status status = status_of(vm, reason, sizeof reason);
    if (status == info->status && strcmp(reason, info->reason) == 0)
        return false;
    info->status = status;
    memcpy(info->reason, reason, sizeof reason);
    subscriptions_notify(vm);
    return true;
}

static void describe_build(struct vm *vm)
{
    const struct cog_build *build = vm->handle->cog.build;
    vm->info.is_stand_in = build->landmarks[COG_STAND_IN].address != 0;
    snprintf(vm->info.vm_family, sizeof vm->info.vm_family, "%s", build->version->family);
    image_set_version(&vm->info, "");
}

static bool can_be_walked(const struct binary *binary)
{
    return !binary->vm_facts->is_foreign && !cog_build_missing_symbol(&binary->vm_facts->build, COG_FOR_STACKS);
}

/* Returns the number of its table of frame pointers. */
static u32 acquire_target(struct engine *engine, struct vm *vm, struct cog_target *target)
{
    const struct vm_handle *handle = vm->handle;
    cog_build_target(handle->cog.build, handle->cog.bias, target);
    executables_acquire(engine->executables, &vm->executable, handle->binary, handle->task, vm->payer->account);
    if (vm->executable.fp_table >= 0)
        return vm->executable.fp_table;
    target->fp_range_count = 0;
    return 0;
}

static int take_slot(struct engine *engine, struct vm *vm, struct error *error)
{
    struct account *account = vm->payer->account;
    if (!account_has_room(account, RESOURCE_VMS))
        return error_set(error, -EDQUOT, "it is a VM, but there are too many VMs, of its user or in all");
    if (!account_has_room(account, RESOURCE_DESCRIPTORS))
        return error_set(error, -EDQUOT, "it is a VM, but " SHARE_OF_FILES_IS_USED);
    struct cog_target target;
    bool is_cog = can_be_walked(vm->handle->binary);
    u32 fp_table = is_cog ? acquire_target(engine, vm, &target) : 0;
    vm->slot = sampler_add_vm(engine->sampler, vm->info.pid, account_uid(account), is_cog ? &target : NULL, fp_table);
    return vm->slot ? 0 : error_set(error, -ENOSPC, "it is a VM, but the kernel programs have no room for it");
}

static void charge_to(struct vm *vm, struct account *account)
{
    charge_move(&vm->place, account);
    charge_move(&vm->descriptors, account);
    charge_move(&vm->name_bytes, account);
    charge_move(&vm->backlog.bytes, account);
}

void vm_set_payer(struct engine *engine, struct vm *vm, uint32_t uid)
{
    if (uid == vm->info.payer)
        return;
    vm->info.payer = uid;
    vm->payer = users_find(engine, uid);
    method_texts_renew(engine, vm);
    charge_to(vm, vm->payer->account);
    executable_use_move(&vm->executable, vm->payer->account);
    sampler_set_payer(engine->sampler, vm->slot, uid);
}

void vm_charge_descriptors(struct vm *vm)
{
    size_t count = TASK_DESCRIPTORS + vm->timers.fds.count + (vm->executable.own_uprobes ? UPROBE_DESCRIPTORS : 0);
    for (enum follower_kind kind = 0; kind < FOLLOWER_KIND_COUNT; kind++)
        count += !vm->followers[kind].thread    ? 0
                 : kind == FOLLOWER_COLLECTIONS ? COLLECTOR_PROBE_DESCRIPTORS
                                                : FOLLOWER_DESCRIPTORS;
    charge_set(&vm->descriptors, count);
}

enum frame_detail vm_wanted_details(const struct vm *vm)
{
    enum frame_detail details = 0;
    ARRAY_FOREACH (subscription, &vm->subscriptions)
        details |= subscription_is_active(subscription, vm) ? subscription->sink->details : 0;
    return details & DETAIL_ALL;
}

static void free_vm(struct vm *vm)
{
    charge_to(vm, NULL);
    executable_use_release(&vm->executable);
    vm_handle_release(vm->handle);
    address_space_free(vm->space);
    address_space_free(vm->previous_space);
    cog_image_clear(&vm->image);
    for (size_t kind = 0; kind < COUNT_OF(vm->names); kind++)
        cog_names_free(vm->names[kind]);
    backlog_clear(&vm->backlog);
    ARRAY_FREE(&vm->subscriptions);
    free(vm->timers_failure);
    free(vm->probes_failure);
    free(vm->debug_file_failure);
    free(vm);
}

struct vm *vm_start(struct engine *engine, struct task *task, const struct vm_info *info, struct address_space *space,
                    struct cpu_mark first_wanted, struct error *error)
{
    struct vm *vm = xcalloc(1, sizeof *vm);
    vm->handle = vm_handle_new(info->id, task, address_space_vm(space));
    vm->info = *info;
    vm->space = space;
    /* The process may have mapped more code since it was examined, when the code feed's news of it was ignored. */
    vm->found_ns = vm->revisited_ns = vm->stale_ns = vm->last_mapping_ns = monotonic_ns();
    vm->ownership.users = task->users;
    vm->owner = users_find(engine, info->uid);
    vm->info.payer = task->users.payer;
    vm->payer = users_find(engine, task->users.payer);
    vm->untimed = first_wanted;
    describe_build(vm);
    vm_judge(vm);
    if (take_slot(engine, vm, error) < 0) {
        free_vm(vm);
        return NULL;
    }
    vm->serial = vm->slot->serial;
    vm->place = (struct charge){NULL, RESOURCE_VMS, 1};
    vm->descriptors.resource = RESOURCE_DESCRIPTORS;
    vm->name_bytes.resource = RESOURCE_NAME_BYTES;
    vm->backlog.bytes.resource = RESOURCE_BACKLOG_BYTES;
    vm_charge_descriptors(vm);
    charge_to(vm, vm->payer->account);
    for (size_t kind = 0; kind < COUNT_OF(vm->names); kind++)
        vm->names[kind] = cog_names_new();
    for (uint32_t i = info->ancestor_count; i-- > 0;) {
        if (map_get(&engine->vm_by_pid, info->ancestors[i]))
            vm->info.vm_ancestor = info->ancestors[i];
    }
    method_texts_renew(engine, vm);
    ARRAY_PUSH(&engine->vms, vm);
    engine->vm_by_slot[sampler_slot_index(engine->sampler, vm->slot)] = vm;
    map_put_pointer(&engine->vm_by_pid, info->pid, vm);
    epoll_ctl(engine->epoll, EPOLL_CTL_ADD, task->pidfd, &(struct epoll_event){EPOLLIN, {.ptr = vm}});
    log_debug("found %s: pid %u, %s", vm->info.id, info->pid, vm->info.executable);
    ownership_check(engine, vm);
    subscriptions_offer_all(engine, vm);
    image_request(engine, vm);
    return vm;
}

struct vm *vm_of_handle(const struct engine *engine, const struct vm_handle *handle)
{
    struct vm *vm = map_get_pointer(&engine->vm_by_pid, handle->task->pid);
    return vm && vm->handle->task == handle->task ? vm : NULL;
}

/* The VM's symbols have arrived in a debug file. It stays the same run, and gets Smalltalk frames from now on. */
static void start_walking(struct engine *engine, struct vm *vm, const struct mapping *code)
{
    struct vm_handle *before = vm->handle;
    vm->handle = vm_handle_new(before->id, before->task, code);
    vm_handle_release(before);
    vm->slot->fp_table = acquire_target(engine, vm, &vm->slot->target);
    __atomic_store_n(&vm->slot->is_cog, true, __ATOMIC_RELEASE);
    describe_build(vm);
    vm_charge_descriptors(vm);
    vm_judge(vm);
    image_request(engine, vm);
    subscriptions_apply(engine, vm);
}

/* Takes `space`. */
void vm_replace_space(struct engine *engine, struct vm *vm, struct address_space *space)
{
    const struct mapping *code = address_space_vm(space);
    if (!can_be_walked(vm->handle->binary) && can_be_walked(code->binary))
        start_walking(engine, vm, code);
    address_space_free(vm->previous_space);
    vm->previous_space = vm->space;
    vm->space = space;
    vm->switched_ns = vm->stale_ns ? vm->stale_ns : space->taken_ns;
    vm->stale_ns = vm->last_mapping_ns > space->taken_ns ? space->taken_ns : 0;
}

/* The kernel notes the Smalltalk thread's ticks even when their records find no room. */
static uint64_t last_tick_ns(const struct vm *vm)
{
    return later_of(vm->slot->next_tick_ns, vm->slot->period_ns) - vm->slot->period_ns;
}

/* The process has exited, or runs another program. Its last records may still be in the ring. */
void vm_stop(struct engine *engine, struct vm *vm)
{
    if (vm->is_ending)
        return;
    vm->is_ending = true;
    uint64_t watched_ns = later_of(engine->stepped_ns, vm->found_ns);
    if (monotonic_ns() > watched_ns + FROZEN_NS)
        vm->last_seen_ns = later_of(later_of(watched_ns, vm->last_record_ns), last_tick_ns(vm));
    timers_stop(&vm->timers);
    for (enum follower_kind kind = 0; kind < FOLLOWER_KIND_COUNT; kind++)
        followers_set(engine, vm, kind, false);
    sampler_forget_pid(engine->sampler, vm->info.pid);
    map_put_pointer(&engine->vm_by_pid, vm->info.pid, NULL);
    epoll_ctl(engine->epoll, EPOLL_CTL_DEL, vm->handle->task->pidfd, NULL);
}

void vm_finish(struct engine *engine, struct vm *vm)
{
    waits_enable(vm, false);
    stack_serials_clear(&vm->payer->stack_serials);
    vm->info.is_end_unknown = vm->last_seen_ns != 0;
    /* The end is not part of the VM's life, but its last sample is. */
    vm->info.ended_ns = vm->last_seen_ns ? vm->last_seen_ns + 1 + engine->steady_offset_ns : steady_ns();
    ARRAY_FOREACH (subscription, &vm->subscriptions)
        objects_close(vm, subscription);
    subscriptions_notify(vm);
    method_texts_end(engine, vm);
    function_finder_let_go(engine->finder);
    log_debug("%s ended", vm->info.id);
    size_t index = 0;
    while (engine->vms.items[index] != vm)
        index++;
    ARRAY_REMOVE(&engine->vms, index);
    engine->vm_by_slot[sampler_slot_index(engine->sampler, vm->slot)] = NULL;
    sampler_free_slot(engine->sampler, vm->slot);
    free_vm(vm);
}
