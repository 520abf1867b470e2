/* Follows a VM's owner, who alone besides root may see it, and its payer.
 *
 * The loop compares the process's stamp before it hands out anything that was read from the VM. If that has changed,
 * the VM is root's at once. A job then reads whose it is, and a new owner gets only what was sampled afterwards. */
#include "daemon/engine/internal.h"

#define CHECK_INTERVAL_NS NS_PER_S

struct users_errand {
    struct errand errand;
    bool is_read;
    struct task_users users;
    char user_name[sizeof((struct vm_info *)0)->user];
    uint64_t read_ns;
};

static void set_owner(struct engine *engine, struct vm *vm, uint32_t uid)
{
    if (uid == vm->info.uid)
        return;
    log_debug("%s now belongs to uid %u", vm->info.id, uid);
    /* A sink that had the VM before, and gets it back, begins anew. */
    pipeline_deliver_losses(engine, vm);
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (!subscription_is_active(subscription, vm))
            subscription->since_ns = monotonic_ns();
    }
    vm->info.uid = uid;
    vm->owner = users_find(engine, uid);
    method_texts_renew(engine, vm);
    subscriptions_notify(vm);
    subscriptions_offer_all(engine, vm);
}

static void read_users(struct errand *errand)
{
    struct users_errand *own = (struct users_errand *)errand;
    const struct task *task = errand->vm->task;
    own->is_read = task_read_users(task, &own->users) == 0 && task_has_memory(task);
    own->read_ns = monotonic_ns();
    user_name_of(own->users.effective, own->user_name, sizeof own->user_name);
}

static void take_users(struct engine *engine, struct errand *errand, struct vm *vm)
{
    const struct users_errand *own = (struct users_errand *)errand;
    if (!vm)
        return;
    vm->ownership.is_being_read = false;
    if (!own->is_read || !sampler_knows_pid(engine->sampler, vm->info.pid))
        return;
    vm->ownership.users = own->users;
    vm->ownership.read_ns = own->read_ns;
    vm_set_payer(engine, vm, own->users.payer);
    if (strcmp(vm->info.user, own->user_name) != 0) {
        memcpy(vm->info.user, own->user_name, sizeof vm->info.user);
        subscriptions_notify(vm);
    }
    ownership_check(engine, vm);
    engine->needs_step = true;
}

static void request_users(struct engine *engine, struct vm *vm)
{
    if (vm->ownership.is_being_read)
        return;
    vm->ownership.is_being_read = true;
    struct users_errand errand = {.errand = {.work = read_users, .finish = take_users, .wakes_loop = true}};
    errand_submit_for(engine, xmemdup(&errand, sizeof errand), vm);
}

void ownership_check(struct engine *engine, struct vm *vm)
{
    const struct task *task = vm->handle->task;
    vm->ownership.checked_ns = monotonic_ns();
    if (vm->is_ending || task_has_stamp(task, &vm->ownership.users.stamp))
        return;
    /* A process that exits or runs another program can look like root's, but its last samples are still its user's. */
    if (!task_has_memory(task) || !sampler_knows_pid(engine->sampler, vm->info.pid))
        return;
    vm->ownership.users.owner = 0;
    set_owner(engine, vm, 0);
    request_users(engine, vm);
}

bool ownership_is_passing_to(struct engine *engine, struct vm *vm, uint32_t uid)
{
    if (vm->info.uid != 0 || vm->is_ending || !task_has_stamp(vm->handle->task, &(struct task_stamp){uid, uid}))
        return false;
    ownership_check(engine, vm);
    return vm->ownership.is_being_read || vm->ownership.users.owner == uid;
}

void ownership_tend(struct engine *engine, struct vm *vm, uint64_t now_ns)
{
    const struct task_users *users = &vm->ownership.users;
    if (vm->is_ending)
        return;
    if (now_ns > vm->ownership.checked_ns + CHECK_INTERVAL_NS)
        ownership_check(engine, vm);
    /* A dumpable process with a user's effective uid is root's only because of its real or saved uid. The stamp does
     * not show those, so they are read again. */
    if (!users->owner && users->stamp.tracer && now_ns > vm->ownership.read_ns + CHECK_INTERVAL_NS)
        request_users(engine, vm);
    if (!backlog_has_older(&vm->backlog, vm->ownership.read_ns))
        set_owner(engine, vm, users->owner);
}
