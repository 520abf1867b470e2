#include "cog/heap/lock_holders.h"

enum {
    SEVERAL = UINT32_MAX, /* in place of a holder */
    MAX_RUNNING_TRIES = 4,
    FRAMES_OF_A_HOLD = 5, /* above `critical:`, with room for two primitives that failed */
};

struct cog_eras cog_reading_eras(const struct cog_processes *processes)
{
    return cog_epoch_eras(&processes->last.epoch, cog_vm_global(&processes->cached_vm, COG_OLD_SPACE_START));
}

static bool is_outdated(const struct cog_process *process, const struct cog_eras *eras)
{
    return process->locks.era && !cog_eras_include(eras, process->locks.era);
}

static bool stands_still(const struct cog_processes *processes, const struct cog_process *process,
                         const struct cog_eras *eras)
{
    const struct cog_vm *vm = &processes->cached_vm;
    return process->locks.knows_holds &&
           process->locks.standing == cog_standing_of(vm, eras, spur_object_at(vm, process->oop));
}

/* A Process that holds nothing is in no cycle, and there may be thousands of them behind one. */
static bool catch_up_with_holders(struct cog_processes *processes, const struct map *urgent,
                                  const struct cog_eras *eras)
{
    struct map owners = {0};
    ARRAY_FOREACH (process, &processes->last.all) {
        if (process->locks.owner)
            map_put(&owners, process->locks.owner, true);
    }
    bool is_calm = true;
    ARRAY_FOREACH (process, &processes->last.all) {
        bool holds = process->locks.hold_count || map_get(&owners, cog_place_of(eras, process->oop));
        bool is_due = map_get(urgent, process->oop) && process->round != processes->round;
        if (is_calm && (is_due || (holds && is_outdated(process, eras))))
            is_calm = cog_processes_read_again(processes, process);
    }
    map_free(&owners);
    return is_calm;
}

/* For those that stand in old space, or else for the others. */
static bool check_unread(struct cog_processes *processes, const struct cog_eras *eras, bool in_old_space)
{
    ARRAY_FOREACH (process, &processes->last.all) {
        bool is_due = process->round != processes->round && process->locks.stands_in_old_space == in_old_space;
        if (is_due && !stands_still(processes, process, eras) && !cog_processes_read_again(processes, process))
            return false;
    }
    struct cog_epoch now = cog_epoch_read(&processes->reader->vm);
    return (in_old_space ? cog_epoch_keeps_old_objects : cog_epoch_keeps_objects)(&processes->last.epoch, &now);
}

void cog_lock_holders_catch_up(struct cog_processes *processes, const struct map *urgent, bool checks_all)
{
    struct cog_eras eras = cog_reading_eras(processes);
    bool is_calm = catch_up_with_holders(processes, urgent, &eras);
    ARRAY_FOREACH (process, &processes->last.all)
        is_calm = is_calm && (!is_outdated(process, &eras) || cog_processes_read_again(processes, process));
    if (checks_all && is_calm && check_unread(processes, &eras, false) && check_unread(processes, &eras, true)) {
        ARRAY_FOREACH (process, &processes->last.all)
            process->round = processes->round;
    }
}

static bool ends_like(const struct cog_frames *stack, const char *const *names, u32 count, u32 needed)
{
    if (stack->count < needed || stack->count > count)
        return false;
    for (u32 i = 0; i < stack->count; i++) {
        if (!stack->frames[i].name || strcmp(stack->frames[i].name, names[count - stack->count + i]) != 0)
            return false;
    }
    return true;
}

static bool waits_for_semaphore(const struct cog_reading *reading)
{
    ARRAY_FOREACH (process, &reading->all) {
        if (process->locks.semaphore && (process->locks.wait.is_lock || process->locks.wait.has_timeout))
            return true;
    }
    return false;
}

void cog_lock_holders_read_running(struct cog_processes *processes, struct cog_process *running,
                                   const char *const *names, u32 count)
{
    u32 at = 0;
    while (at < count && !cog_frame_takes_semaphore(names[at], at + 1 < count ? names[at + 1] : NULL))
        at++;
    running->locks = (struct cog_locks){.knows_holds = at == count};
    if (at == count || !waits_for_semaphore(&processes->last))
        return;
    /* Up to the critical section's own frame, which lies three above; the frames beyond it change all the time. */
    u32 needed = count - at;
    for (u32 above = 0, extra = 0; above < 3 + extra && above < FRAMES_OF_A_HOLD && needed < count; above++)
        extra += strstr(names[count - ++needed], "Closure>>value") != NULL;

    const struct cog_vm *vm = &processes->cached_vm;
    for (int tries = 0; tries < MAX_RUNNING_TRIES && !running->locks.knows_holds; tries++) {
        struct cog_epoch before = processes->epoch = cog_epoch_read(&processes->reader->vm);
        cog_page_cache_empty(processes->cache);
        if (!cog_epoch_keeps_objects(&processes->last.epoch, &before) ||
            spur_slot(vm, cog_scheduler(vm), SCHEDULER_ACTIVE_PROCESS).oop != running->oop)
            continue;
        const struct cog_frames *stack = cog_walker_outer_frames(processes->walker, needed);
        if (ends_like(stack, names, count, needed))
            running->locks = cog_locks_read(&processes->waits, &before, false, spur_object_at(vm, running->oop), stack,
                                            cog_walker_activations(processes->walker));
        struct cog_epoch after = cog_epoch_read(&processes->reader->vm);
        if (!cog_epoch_keeps_waiting_stacks(&before, &after))
            running->locks = (struct cog_locks){0};
        if (!cog_epoch_keeps_code(&before, &after))
            cog_walker_forget_names(processes->walker);
    }
}

/* By the place of a Process, that Process; by that of a Semaphore, its holder. Each is 1 more than an index. */
static struct map index_holders(const struct cog_processes *processes, const struct cog_eras *eras)
{
    struct map holders = {0};
    for (u32 i = 0; i < processes->last.all.count; i++) {
        const struct cog_process *process = &processes->last.all.items[i];
        map_put(&holders, cog_place_of(eras, process->oop), i + 1);
        for (u32 each = 0; each < process->locks.hold_count; each++) {
            struct cog_hold hold = processes->waits.holds.items[process->locks.first_hold + each];
            u64 other = map_get(&holders, hold.semaphore);
            map_put(&holders, hold.semaphore, hold.is_sure && (!other || other == i + 1) ? i + 1 : SEVERAL);
        }
    }
    return holders;
}

bool cog_lock_holders_join(struct cog_processes *processes)
{
    struct cog_eras eras = cog_reading_eras(processes);
    struct map holders = index_holders(processes, &eras);
    bool is_current = true;
    for (u32 i = 0; i < processes->last.all.count; i++) {
        struct cog_process *process = &processes->last.all.items[i];
        const struct cog_locks *locks = &process->locks;
        u64 place = locks->owner ?: locks->semaphore, holder = place ? map_get(&holders, place) : 0;
        /* A Mutex and a Monitor let their owner in again; a Semaphore does not. */
        bool is_impossible = holder == i + 1 && (locks->owner || !locks->wait.is_lock);
        process->holder = holder == SEVERAL || is_impossible ? 0 : holder;
        is_current &= !is_outdated(process, &eras) || !locks->wait.is_lock;
    }
    map_free(&holders);
    return is_current;
}

bool cog_lock_holders_are_all_known(const struct cog_processes *processes)
{
    struct cog_eras eras = cog_reading_eras(processes);
    ARRAY_FOREACH (process, &processes->last.all) {
        if (!process->locks.knows_holds || process->round != processes->round || is_outdated(process, &eras))
            return false;
    }
    return !(processes->last.lacks & (COG_LACKS_SOME | COG_PAST_PROCESS_LIMIT | COG_PAST_OBJECT_LIMIT));
}
