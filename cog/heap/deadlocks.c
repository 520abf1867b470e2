#include "cog/heap/deadlocks.h"

enum {
    MAX_MEMBER_TRIES = 4
};

void cog_deadlock_search_clear(struct cog_deadlock_search *search)
{
    cog_marks_clear(&search->marks);
    map_free(&search->members);
}

/* The one without which it cannot go on, or NULL. */
static struct cog_process *blocker_of(const struct cog_reading *reading, const struct cog_process *process)
{
    return process->holder && cog_wait_needs_holder(process->locks.wait) ? &reading->all.items[process->holder - 1]
                                                                         : NULL;
}

typedef ARRAY(struct cog_process *) process_list;

/* One member of each. A Process has one blocker at most, so each is passed once. */
static process_list find_cycles(const struct cog_reading *reading)
{
    process_list cycles = {0};
    AUTO_FREE size_t *trips = xcalloc(reading->all.count + 1, sizeof *trips);
    for (size_t trip = 1; trip <= reading->all.count; trip++) {
        struct cog_process *process = &reading->all.items[trip - 1];
        for (; process && !trips[process - reading->all.items]; process = blocker_of(reading, process))
            trips[process - reading->all.items] = trip;
        if (process && trips[process - reading->all.items] == trip)
            ARRAY_PUSH(&cycles, process);
    }
    return cycles;
}

/* NULL after the last. */
static struct cog_process *next_member(const struct cog_reading *reading, const struct cog_process *member,
                                       const struct cog_process *first)
{
    return blocker_of(reading, member) == first ? NULL : blocker_of(reading, member);
}

static bool has_semaphore(const struct cog_reading *reading, const struct cog_process *first)
{
    for (const struct cog_process *member = first; member; member = next_member(reading, member, first)) {
        if (member->locks.semaphore)
            return true;
    }
    return false;
}

static void set_verdict(const struct cog_reading *reading, struct cog_process *first, bool is_real)
{
    for (const struct cog_process *member = first; member; member = next_member(reading, member, first))
        is_real &= !member->locks.may_have_timeout;
    for (struct cog_process *member = first; member; member = next_member(reading, member, first))
        member->is_deadlocked = is_real;
}

static void add_marks(struct cog_marks *marks, const struct cog_reading *reading, const struct cog_process *first)
{
    marks->epoch = reading->epoch;
    for (const struct cog_process *member = first; member; member = next_member(reading, member, first)) {
        /* One mark for the member, and for a Semaphore another for the first in its queue. */
        for (int is_first = 0; is_first <= (member->locks.semaphore != 0); is_first++)
            ARRAY_PUSH(&marks->all, (struct cog_mark){member->oop, member->oop, member->oop, is_first});
    }
}

/* Whether a fresh reading of a marked Process has it wait, in the marked context, for a lock that `next` owns. */
static bool waits_for(struct cog_marks *marks, struct cog_processes *processes, size_t index, size_t next)
{
    for (int tries = 0; tries < MAX_MEMBER_TRIES && processes->reader->may_go_on(processes->reader, false); tries++) {
        cog_marks_follow(marks, processes->reader);
        const struct cog_mark *mark = &marks->all.items[index];
        if (!mark->process || !marks->all.items[next].process)
            return false;
        struct cog_locks locks = cog_processes_peek_locks(processes, &marks->epoch, mark->process);
        struct cog_eras eras = cog_epoch_eras(&marks->epoch, cog_vm_global(&processes->cached_vm, COG_OLD_SPACE_START));
        if (locks.standing)
            return locks.standing == cog_standing(&eras, mark->list, mark->context) &&
                   cog_wait_needs_holder(locks.wait) &&
                   locks.owner == cog_place_of(&eras, marks->all.items[next].process);
    }
    return false;
}

/* For cycles whose locks all name their owners, it is enough to read the members again. They are marked together,
 * since the reading's addresses soon go stale. */
static void judge_by_owners(struct cog_processes *processes, process_list cycles)
{
    const struct cog_reading *reading = &processes->last;
    struct cog_marks marks = {0};
    AUTO_FREE size_t *starts = xcalloc(cycles.count + 1, sizeof *starts);
    for (size_t cycle = 0; cycle < cycles.count; cycle++) {
        add_marks(&marks, reading, cycles.items[cycle]);
        starts[cycle + 1] = marks.all.count;
    }
    cog_marks_set(&marks, processes->reader);
    for (size_t cycle = 0; cycle < cycles.count; cycle++) {
        for (size_t i = starts[cycle], end = starts[cycle + 1]; i < end; i++) {
            if (!waits_for(&marks, processes, i, i + 1 < end ? i + 1 : starts[cycle]))
                marks.all.items[i].process = 0;
        }
    }
    cog_marks_check(&marks, processes->reader);
    for (size_t cycle = 0; cycle < cycles.count; cycle++) {
        bool is_real = true;
        for (size_t i = starts[cycle]; i < starts[cycle + 1]; i++)
            is_real &= marks.all.items[i].process != 0;
        set_verdict(reading, cycles.items[cycle], is_real);
    }
    cog_marks_clear(&marks);
}

static bool stood_still(const struct cog_marks *marks, const struct cog_process *process, u32 round)
{
    size_t next = map_get(&marks->by_standing, process->locks.standing);
    const struct cog_mark *all = marks->all.items;
    if (!next || next > marks->all.count || !all[next - 1].process || process->round != round)
        return false;
    return !process->locks.semaphore || (next < marks->all.count && all[next].is_first && all[next].process);
}

/* For the other cycles, by the marks that the reading before this one led to. It then sets those for the next. */
static void judge_by_all(struct cog_deadlock_search *search, struct cog_processes *processes, process_list cycles)
{
    const struct cog_reading *reading = &processes->last;
    bool may_be_real = search->marks.all.count && cog_lock_holders_are_all_known(processes);
    if (may_be_real)
        cog_marks_check(&search->marks, processes->reader);
    ARRAY_FOREACH (first, &cycles) {
        bool is_real = may_be_real;
        for (const struct cog_process *member = *first; member; member = next_member(reading, member, *first))
            is_real = is_real && stood_still(&search->marks, member, processes->round);
        set_verdict(reading, *first, is_real);
    }
    cog_marks_clear(&search->marks);
    ARRAY_FOREACH (first, &cycles)
        add_marks(&search->marks, reading, *first);
    cog_marks_set(&search->marks, processes->reader);
}

static void count_cycles(struct cog_deadlock_search *search, process_list cycles)
{
    search->confirmed = search->unconfirmed = 0;
    ARRAY_FOREACH (first, &cycles)
        ++*((*first)->is_deadlocked ? &search->confirmed : &search->unconfirmed);
}

void cog_deadlock_search_judge(struct cog_deadlock_search *search, struct cog_processes *processes)
{
    const struct cog_reading *reading = &processes->last;
    cog_marks_follow(&search->marks, processes->reader);
    cog_lock_holders_catch_up(processes, &search->members, search->marks.all.count > 0);
    search->lacks_holders = !cog_lock_holders_join(processes);
    process_list cycles = find_cycles(reading), with_owners = {0}, with_semaphores = {0};
    ARRAY_FOREACH (first, &cycles) {
        process_list *kind = has_semaphore(reading, *first) ? &with_semaphores : &with_owners;
        ARRAY_PUSH(kind, *first);
        for (const struct cog_process *member = *first; member; member = next_member(reading, member, *first))
            map_put(&search->members, member->oop, true);
    }
    if (with_semaphores.count)
        judge_by_all(search, processes, with_semaphores);
    else
        cog_marks_clear(&search->marks);
    if (with_owners.count)
        judge_by_owners(processes, with_owners);
    count_cycles(search, cycles);
    ARRAY_FREE(&cycles);
    ARRAY_FREE(&with_owners);
    ARRAY_FREE(&with_semaphores);
}

void cog_deadlock_search_recount(struct cog_deadlock_search *search, struct cog_processes *processes)
{
    search->lacks_holders = !cog_lock_holders_join(processes);
    process_list cycles = find_cycles(&processes->last);
    count_cycles(search, cycles);
    ARRAY_FREE(&cycles);
}
