#include "cog/heap/deadlocks.h"

enum {
    LIST_FIRST_LINK = 0
};

void cog_deadlock_search_clear(struct cog_deadlock_search *search)
{
    ARRAY_FREE(&search->marks);
    map_free(&search->members);
    map_free(&search->mark_by_standing);
}

/* Where an object is now, or 0. A scavenge leaves a forwarder in the space that it empties, and that space stays
 * untouched until the next one. Eden is written over at once. */
static u64 follow(const struct cog_vm *vm, const struct cog_epoch *then, const struct cog_epoch *now, u64 old_start,
                  u64 oop)
{
    if (!cog_epoch_keeps_old_objects(then, now))
        return 0;
    if (oop >= old_start || cog_epoch_keeps_objects(then, now))
        return oop;
    u64 space_bytes =
        now->past_start > then->past_start ? now->past_start - then->past_start : then->past_start - now->past_start;
    bool has_forwarder = now->scavenges == then->scavenges + 1 && !cog_epoch_is_collecting(then) &&
                         oop - then->past_start < space_bytes &&
                         header_class_index(cog_vm_word(vm, oop)) == CLASS_INDEX_FORWARDER;
    return has_forwarder ? cog_vm_word(vm, slot_address(oop, 0)) : 0;
}

/* Ends a step that read the marks' objects. What it read is void where they have moved meanwhile. */
static void settle_marks(struct cog_deadlock_search *search, const struct cog_vm *vm)
{
    struct cog_epoch now = cog_epoch_read(vm);
    struct cog_eras eras = cog_epoch_eras(&search->epoch, cog_vm_global(vm, COG_OLD_SPACE_START));
    for (size_t i = 0; i < search->marks.count; i++) {
        struct cog_mark *mark = &search->marks.items[i];
        u64 old = eras.old_space_start;
        bool is_old = mark->process >= old && mark->list >= old && mark->context >= old;
        if (!(is_old ? cog_epoch_keeps_old_objects : cog_epoch_keeps_objects)(&search->epoch, &now))
            mark->process = 0;
        if (mark->process && !mark->is_first)
            map_put(&search->mark_by_standing, cog_standing(&eras, mark->list, mark->context), i + 1);
    }
}

void cog_deadlock_search_follow(struct cog_deadlock_search *search, struct cog_reader *reader)
{
    const struct cog_vm *vm = &reader->vm;
    struct cog_epoch now;
    if (!search->marks.count || !cog_epoch_await(reader, &now) || cog_epoch_keeps_objects(&search->epoch, &now))
        return;
    u64 old_start = cog_vm_global(vm, COG_OLD_SPACE_START);
    ARRAY_FOREACH (mark, &search->marks) {
        u64 *addresses[] = {&mark->process, &mark->list, &mark->context};
        for (size_t i = 0; i < COUNT_OF(addresses) && mark->process; i++) {
            *addresses[i] = follow(vm, &search->epoch, &now, old_start, *addresses[i]);
            mark->process = *addresses[i] ? mark->process : 0;
        }
    }
    search->epoch = now;
    settle_marks(search, vm);
}

static struct cog_mark read_mark(const struct cog_vm *vm, u64 process, bool is_first)
{
    u64 slots[PROCESS_LIST + 1];
    bool holds = is_pointer(process) && vm->memory->read(vm->memory, slots, sizeof slots, slot_address(process, 0)) &&
                 is_pointer(slots[PROCESS_LIST]) && is_pointer(slots[PROCESS_SUSPENDED_CONTEXT]) &&
                 (!is_first || cog_vm_word(vm, slot_address(slots[PROCESS_LIST], LIST_FIRST_LINK)) == process);
    return holds ? (struct cog_mark){process, slots[PROCESS_LIST], slots[PROCESS_SUSPENDED_CONTEXT], is_first}
                 : (struct cog_mark){.is_first = is_first};
}

/* The marks so far hold only the addresses that the reading gave their Processes. */
static void set_marks(struct cog_deadlock_search *search, struct cog_reader *reader)
{
    const struct cog_vm *vm = &reader->vm;
    cog_deadlock_search_follow(search, reader);
    ARRAY_FOREACH (mark, &search->marks) {
        u64 process = mark->process;
        if (mark->is_first)
            process = mark[-1].process ? cog_vm_word(vm, slot_address(mark[-1].list, LIST_FIRST_LINK)) : 0;
        *mark = read_mark(vm, process, mark->is_first);
    }
    map_free(&search->mark_by_standing);
    settle_marks(search, vm);
}

/* Backwards, so that a member was in its queue whenever the first of that queue was looked at. */
static void check_marks(struct cog_deadlock_search *search, struct cog_reader *reader)
{
    cog_deadlock_search_follow(search, reader);
    for (size_t i = search->marks.count; i-- > 0;) {
        struct cog_mark *mark = &search->marks.items[i], now = read_mark(&reader->vm, mark->process, mark->is_first);
        mark->process = now.list == mark->list && now.context == mark->context ? now.process : 0;
    }
    settle_marks(search, &reader->vm);
}

static bool stood_still(const struct cog_deadlock_search *search, const struct cog_process *process, u32 round)
{
    size_t next = map_get(&search->mark_by_standing, process->locks.standing);
    const struct cog_mark *marks = search->marks.items;
    if (!next || !marks[next - 1].process || process->round != round)
        return false;
    return !process->locks.semaphore || (next < search->marks.count && marks[next].is_first && marks[next].process);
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

static void judge_cycles(struct cog_deadlock_search *search, struct cog_processes *processes, process_list cycles)
{
    const struct cog_reading *reading = &processes->last;
    bool knows_all_holders = cog_holders_are_all_known(processes);
    if (search->marks.count)
        check_marks(search, processes->reader);
    ARRAY_FOREACH (first, &cycles) {
        bool is_real = true;
        for (struct cog_process *member = *first; member; member = next_member(reading, member, *first))
            is_real &= stood_still(search, member, processes->round) && (!member->locks.semaphore || knows_all_holders);
        for (struct cog_process *member = *first; member; member = next_member(reading, member, *first))
            member->is_deadlocked = is_real;
        ++*(is_real ? &search->confirmed : &search->unconfirmed);
    }
}

static void mark_cycles(struct cog_deadlock_search *search, struct cog_processes *processes, process_list cycles)
{
    search->epoch = processes->last.epoch;
    ARRAY_FOREACH (first, &cycles) {
        for (struct cog_process *member = *first; member; member = next_member(&processes->last, member, *first)) {
            map_put(&search->members, member->oop, true);
            search->has_semaphore |= member->locks.semaphore != 0;
            for (int is_first = 0; is_first <= (member->locks.semaphore != 0); is_first++)
                ARRAY_PUSH(&search->marks, (struct cog_mark){member->oop, member->oop, member->oop, is_first});
        }
    }
    set_marks(search, processes->reader);
}

void cog_deadlock_search_judge(struct cog_deadlock_search *search, struct cog_processes *processes)
{
    search->lacks_holders = !cog_holders_join(processes);
    search->confirmed = search->unconfirmed = 0;
    search->has_semaphore = false;
    process_list cycles = find_cycles(&processes->last);
    if (cycles.count)
        judge_cycles(search, processes, cycles);
    search->marks.count = 0;
    if (cycles.count)
        mark_cycles(search, processes, cycles);
    ARRAY_FREE(&cycles);
}

void cog_deadlock_search_recount(struct cog_deadlock_search *search, struct cog_processes *processes)
{
    search->lacks_holders = !cog_holders_join(processes);
    search->confirmed = search->unconfirmed = 0;
    process_list cycles = find_cycles(&processes->last);
    ARRAY_FOREACH (first, &cycles)
        ++*((*first)->is_deadlocked ? &search->confirmed : &search->unconfirmed);
    ARRAY_FREE(&cycles);
}
