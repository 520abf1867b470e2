#include "daemon/engine/internal.h"

bool follower_goes_on(struct follower *follower)
{
    pthread_mutex_lock(&follower->lock);
    bool goes_on = !follower->is_stopping;
    pthread_mutex_unlock(&follower->lock);
    return goes_on;
}

/* A sink waits for SYNC_LIMIT_NS, and the delivery needs a part of that. */
bool follower_has_time(struct follower *follower)
{
    pthread_mutex_lock(&follower->lock);
    bool is_overdue = follower->flush_ns && monotonic_ns() > follower->flush_ns + SYNC_LIMIT_NS / 2;
    bool has_time = !follower->is_stopping && !is_overdue;
    pthread_mutex_unlock(&follower->lock);
    return has_time;
}

bool follower_sleep_until(struct follower *follower, uint64_t time_ns, bool is_idle)
{
    struct timespec time = deadline_of(time_ns);
    pthread_mutex_lock(&follower->lock);
    do {
        if (is_idle) {
            follower->is_preparing = false;
            follower->flush_ns = 0;
        }
    } while (!follower->is_stopping && !follower->flush_ns &&
             pthread_cond_clockwait(&follower->changed, &follower->lock, CLOCK_MONOTONIC, &time) == 0);
    bool goes_on = !follower->is_stopping;
    pthread_mutex_unlock(&follower->lock);
    return goes_on;
}

void follower_note_progress(struct follower *follower, uint64_t until_ns)
{
    pthread_mutex_lock(&follower->lock);
    follower->is_preparing = false;
    if (follower->flush_ns <= until_ns)
        follower->flush_ns = 0;
    pthread_mutex_unlock(&follower->lock);
}

static void *run_thread(void *context)
{
    struct follower *follower = context;
    follower->run(follower);
    while (follower_sleep_until(follower, monotonic_ns() + NS_PER_S, true))
        continue;
    mailbox_post(follower->engine->mailbox, &follower->ended, true);
    return NULL;
}

static void free_follower(struct follower *follower)
{
    vm_handle_release(follower->vm);
    free(follower);
}

static bool handle_end(struct engine *engine, struct message *message)
{
    struct follower *follower = (struct follower *)message;
    struct vm *vm = engine->vm_by_slot[sampler_slot_index(engine->sampler, follower->slot)];
    for (enum follower_kind kind = 0; kind < FOLLOWER_KIND_COUNT; kind++) {
        if (vm->followers[kind].thread == follower) {
            vm->followers[kind].thread = NULL;
            followers_set(engine, vm, kind, vm->followers[kind].is_wanted);
        }
    }
    free_follower(follower);
    engine->needs_step = true;
    return true;
}

static struct follower *start(struct engine *engine, struct vm *vm, enum follower_kind kind)
{
    struct follower *follower = xcalloc(1, sizeof *follower);
    *follower = (struct follower){.ended = {.handler = handle_end, .account = vm->payer->account},
                                  .engine = engine,
                                  .vm = vm_handle_hold(vm->handle),
                                  .payer = vm->info.payer,
                                  .slot = vm->slot,
                                  .run = engine->inspectors->followers[kind],
                                  .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .changed = PTHREAD_COND_INITIALIZER,
                                  .is_preparing = true};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_thread, follower) != 0) {
        static const char *const subjects[FOLLOWER_KIND_COUNT] = {"waiting Processes", "allocations", "collections"};
        log_warning("cannot start a thread, so the %s of pid %u are not recorded", subjects[kind], vm->info.pid);
        free_follower(follower);
        return NULL;
    }
    pthread_detach(thread);
    return follower;
}

/* A follower that is wanted again while it stops is replaced when it has ended, since two must not share the slot. */
void followers_set(struct engine *engine, struct vm *vm, enum follower_kind kind, bool is_wanted)
{
    struct follower *follower = vm->followers[kind].thread;
    vm->followers[kind].is_wanted = is_wanted;
    if (is_wanted && !follower && vm->info.status == VM_SAMPLED) {
        vm->followers[kind].thread = start(engine, vm, kind);
    } else if (!is_wanted && follower) {
        pthread_mutex_lock(&follower->lock);
        follower->is_stopping = true;
        pthread_cond_signal(&follower->changed);
        pthread_mutex_unlock(&follower->lock);
    }
    vm_charge_descriptors(vm);
}

bool followers_have_ended(const struct vm *vm)
{
    for (enum follower_kind kind = 0; kind < FOLLOWER_KIND_COUNT; kind++) {
        if (vm->followers[kind].thread)
            return false;
    }
    return true;
}

void followers_flush(const struct vm *vm)
{
    struct follower *follower = vm->followers[FOLLOWER_PROCESSES].thread;
    if (!follower)
        return;
    pthread_mutex_lock(&follower->lock);
    follower->flush_ns = monotonic_ns();
    pthread_cond_signal(&follower->changed);
    pthread_mutex_unlock(&follower->lock);
}

bool follower_is_behind(const struct vm *vm, enum follower_kind kind)
{
    struct follower *follower = vm->followers[kind].thread;
    if (!follower || !vm->followers[kind].is_wanted)
        return false;
    pthread_mutex_lock(&follower->lock);
    bool is_behind = follower->is_preparing || follower->flush_ns || follower->is_stopping;
    pthread_mutex_unlock(&follower->lock);
    return is_behind;
}
