/* Joins the Processes in the heap with one sample of the Smalltalk thread, since only a sample can give the running
 * Process's stack. */
#include "daemon/inspect/dump_taker.h"

#include "cog/heap/deadlocks.h"
#include "daemon/host/clock.h"
#include "daemon/inspect/dump_details.h"
#include "daemon/inspect/read_frames.h"
#include "daemon/inspect/running_stack.h"
#include "daemon/model/marker_frames.h"
#include "util/clock.h"

enum {
    MAX_ATTEMPTS = 8,
    MAX_ATTEMPTS_TO_CONFIRM = 12,
    MAX_ATTEMPTS_TO_CONFIRM_AGAIN = 24, /* what an earlier reading of the same dump has confirmed */
    PLAIN_ATTEMPTS = 3,                 /* after these, assume that the VM switches Processes all the time */
};

static const char *name_of(const struct cog_processes *processes, uint32_t name)
{
    return name == COG_NO_NAME ? "" : processes->names.texts.items[name];
}

static bool lacks_some(const struct cog_processes *processes)
{
    return processes->last.lacks & COG_LACKS_SOME;
}

static bool looks_like(const struct cog_processes *processes, const struct cog_process *process,
                       const struct running_stack *running)
{
    return process->hash == running->process_id && process->priority == running->priority &&
           strcmp(name_of(processes, process->name), running->process_name ? running->process_name : "") == 0;
}

/* The Process whose stack was caught, if that is certain and leaves no other Process running. Either the VM has not
 * switched since, or only one Process has the sample's name, hash and priority. */
static struct cog_process *find_sampled_process(const struct cog_processes *processes,
                                                const struct running_stack *running, uint64_t switches_before)
{
    struct cog_process *active = NULL, *namesake = NULL;
    size_t active_count = 0, namesake_count = 0;
    ARRAY_FOREACH (process, &processes->last.all) {
        if (process->state == COG_RUNNING && active_count++ == 0)
            active = process;
        if (looks_like(processes, process, running) && namesake_count++ == 0)
            namesake = process;
    }
    /* The switch count rises as a switch begins, so it misses a sample taken during one. Such a sample has no Process,
     * and so fails looks_like(). */
    if (processes->last.switches == switches_before && active_count == 1 && looks_like(processes, active, running))
        return active;
    bool is_alone = active_count == 0 || (active_count == 1 && active == namesake);
    return namesake_count == 1 && is_alone && !lacks_some(processes) ? namesake : NULL;
}

static void add_frame(struct dump *dump, struct dump_details *details, struct sample_frame frame)
{
    ARRAY_PUSH(&dump->frames, text_table_index(&dump->names, frame.frame->name));
    dump_details_add(details, &frame);
}

static void add_running(struct dump *dump, struct dump_details *details, const struct running_stack *running,
                        uint64_t oop)
{
    struct dumped_process process = {
        .name = text_table_index(&dump->names, running->process_name),
        .hash = running->process_id,
        .priority = running->priority,
        .state = COG_RUNNING,
        .first_frame = dump->frames.count,
        .native_count = running->frames.count - running->smalltalk_count,
        .smalltalk_count = running->smalltalk_count,
        .oop = oop,
    };
    for (size_t i = running->frames.count; i-- > 0;) {
        const struct running_frame *each = &running->frames.items[i];
        add_frame(dump, details,
                  (struct sample_frame){
                      .serial = frame_serial(SERIAL_SMALLTALK, i), .frame = &each->frame, .code = each->code});
    }
    ARRAY_PUSH(&dump->processes, process);
}

static void add_process(struct dump *dump, struct dump_details *details, const struct cog_processes *processes,
                        const struct cog_process *read)
{
    struct dumped_process process = {
        .name = text_table_index(&dump->names, name_of(processes, read->name)),
        .hash = read->hash,
        .priority = read->priority,
        .state = read->state,
        .first_frame = dump->frames.count,
        .wait = read->locks.wait,
        .is_deadlocked = read->is_deadlocked,
        .holder = read->holder,
        .oop = read->oop,
    };
    struct profile_frame storage;
    for (uint32_t i = 0; i < read->frame_count; i++)
        add_frame(dump, details,
                  read_frame(processes, processes->last.frames.items[read->first_frame + i], 0, &storage));
    if (missing_root_name(read->end))
        add_frame(dump, details, read_missing_frame(missing_root_name(read->end), &storage));
    process.smalltalk_count = dump->frames.count - process.first_frame;
    ARRAY_PUSH(&dump->processes, process);
}

static int by_state_and_priority(const void *left, const void *right)
{
    const struct dumped_process *a = left, *b = right;
    if (a->state != b->state)
        return a->state < b->state ? -1 : 1;
    if (a->priority != b->priority)
        return a->priority > b->priority ? -1 : 1;
    return (a->first_frame > b->first_frame) - (a->first_frame < b->first_frame);
}

/* In a reading that missed the running Process, nothing contradicts the sample, unless a Process could be the same. */
static bool is_among_the_missed(const struct cog_processes *processes, const struct running_stack *running)
{
    if (!running->frames.count || !lacks_some(processes))
        return false;
    ARRAY_FOREACH (process, &processes->last.all) {
        bool may_be_it = !running->priority || looks_like(processes, process, running);
        if (process->state == COG_RUNNING || (may_be_it && !processes->reader->is_frozen))
            return false;
    }
    return true;
}

/* The holders are still indices into the reading. */
static void renumber_holders(struct dump *dump, const struct cog_reading *reading)
{
    struct map numbers = {0};
    for (size_t i = 0; i < dump->processes.count; i++)
        map_put(&numbers, dump->processes.items[i].oop, i + 1);
    ARRAY_FOREACH (process, &dump->processes)
        process->holder = process->holder ? map_get(&numbers, reading->all.items[process->holder - 1].oop) : 0;
    map_free(&numbers);
}

/* Returns whether the dump has the running stack. */
static bool assemble(struct dump *dump, struct dump_details *details, const struct cog_processes *processes,
                     const struct running_stack *running, const struct cog_process *sampled)
{
    ARRAY_FOREACH (process, &processes->last.all) {
        if (process != sampled)
            add_process(dump, details, processes, process);
    }
    dump->left_out = processes->last.left_out;
    bool is_extra = !sampled && is_among_the_missed(processes, running);
    if (sampled || is_extra)
        add_running(dump, details, running, sampled ? sampled->oop : 0);
    /* A running Process is on no list, so a scan alone cannot tell that it is alive. */
    uint32_t *counted_in = dump->left_out.maybe_alive ? &dump->left_out.maybe_alive : &dump->left_out.alive;
    *counted_in -= is_extra && *counted_in;
    if (dump->processes.count)
        qsort(dump->processes.items, dump->processes.count, sizeof *dump->processes.items, by_state_and_priority);
    renumber_holders(dump, &processes->last);
    return sampled || is_extra;
}

/* Why a reading that was tried again and again never succeeded. */
static uint32_t explain_lack_of_calm(const struct inspection *inspection, const struct cog_epoch *start,
                                     const struct cog_epoch *end)
{
    if (inspection->reader.is_frozen && cog_epoch_is_collecting(end))
        return DUMP_IN_COLLECTION;
    if (inspection->has_given_up)
        return DUMP_OUT_OF_TIME | (cog_epoch_met_full_gc(start, end) ? DUMP_MET_FULL_GC : 0);
    return DUMP_KEPT_MOVING;
}

static uint32_t notes_of(uint32_t lacks)
{
    return (lacks & COG_LACKS_SENSE ? DUMP_DAMAGED : 0) | (lacks & COG_LACKS_COUNT ? DUMP_LACKS_COUNT : 0) |
           (lacks & COG_PAST_PROCESS_LIMIT ? DUMP_PAST_PROCESS_LIMIT : 0) |
           (lacks & COG_PAST_OBJECT_LIMIT ? DUMP_PAST_OBJECT_LIMIT : 0) |
           (lacks & COG_PAST_FRAME_LIMIT ? DUMP_PAST_FRAME_LIMIT : 0) |
           (lacks & COG_PAST_NAME_LIMIT ? DUMP_PAST_NAME_LIMIT : 0);
}

/* One dump, while it is read. */
struct taking {
    struct inspection *inspection;
    enum frame_detail details;
    struct cog_processes *processes;
    struct running_stack running;
    uint64_t switches; /* the VM's count of them before `running` was taken */
    struct cog_deadlock_search search;
    uint32_t most_confirmed;
    bool has_met_cycle;
};

/* Leaves the earlier stack if there is no new one. */
static bool catch_running(struct taking *taking)
{
    struct running_stack fresh = {0};
    uint64_t switches = cog_vm_global(&taking->inspection->reader.vm, COG_PROCESS_SWITCHES);
    if (!running_stack_take(&fresh, taking->inspection, taking->details))
        return false;
    running_stack_free(&taking->running);
    taking->running = fresh;
    taking->switches = switches;
    return true;
}

static struct cog_process *sampled_process(const struct taking *taking)
{
    return taking->running.frames.count ? find_sampled_process(taking->processes, &taking->running, taking->switches)
                                        : NULL;
}

static void read_running_locks(struct taking *taking)
{
    const struct running_stack *running = &taking->running;
    struct cog_process *sampled = sampled_process(taking);
    if (!sampled || sampled->state != COG_RUNNING || running->is_incomplete)
        return;
    AUTO_FREE const char **names = xcalloc(running->smalltalk_count + 1, sizeof *names);
    uint32_t count = 0;
    for (uint32_t i = running->smalltalk_count; i-- > 0;) {
        const struct profile_frame *frame = &running->frames.items[i].frame;
        if (frame->kind == FRAME_MISSING)
            return;
        if (frame->kind == FRAME_SMALLTALK)
            names[count++] = frame->name;
    }
    cog_lock_holders_read_running(taking->processes, sampled, names, count);
}

/* After each reading. The sample tells of the running Process only if it is as recent as the reading. */
static void look_for_deadlocks(struct taking *taking, bool has_new_sample)
{
    struct cog_deadlock_search *search = &taking->search;
    cog_marks_follow(&search->marks, &taking->inspection->reader);
    if (has_new_sample)
        read_running_locks(taking);
    cog_deadlock_search_judge(search, taking->processes);
    taking->has_met_cycle |= search->unconfirmed > 0;
    taking->most_confirmed = search->confirmed > taking->most_confirmed ? search->confirmed : taking->most_confirmed;
}

/* Where no reading confirms every cycle, it settles for one that confirms as many as any did. */
static bool may_try_again(const struct taking *taking, int attempts)
{
    const struct cog_deadlock_search *search = &taking->search;
    if (search->confirmed < taking->most_confirmed)
        return attempts < MAX_ATTEMPTS_TO_CONFIRM_AGAIN;
    return attempts < (search->unconfirmed ? MAX_ATTEMPTS_TO_CONFIRM : MAX_ATTEMPTS);
}

/* Returns the number of attempts that lacked Processes or the running stack. */
static int read_until_settled(struct taking *taking)
{
    struct inspection *inspection = taking->inspection;
    const struct cog_deadlock_search *search = &taking->search;
    /* The running stack is also taken first, so that there is something to show if reading the heap uses up all the
     * time. */
    catch_running(taking);
    cog_processes_read(taking->processes);
    look_for_deadlocks(taking, false);
    int failures = 0;
    bool can_sample = true;
    for (int attempt = 0; !inspection->has_given_up && may_try_again(taking, attempt); attempt++) {
        can_sample = can_sample && catch_running(taking);
        if (!can_sample && !search->unconfirmed)
            break;
        cog_marks_follow(&taking->search.marks, &inspection->reader);
        taking->processes->awaits_running = failures >= PLAIN_ATTEMPTS;
        cog_processes_refresh(taking->processes);
        look_for_deadlocks(taking, can_sample);
        bool is_whole = sampled_process(taking) && !taking->running.is_incomplete && !lacks_some(taking->processes);
        failures += !is_whole;
        if (inspection->reader.is_frozen || (is_whole && !search->unconfirmed && !search->lacks_holders))
            break;
    }
    return failures;
}

static bool may_hide_semaphore_holder(const struct dump *dump)
{
    ARRAY_FOREACH (process, &dump->processes) {
        bool is_open = !process->holder || dump->notes & DUMP_UNCONFIRMED_CYCLE;
        if (process->wait.kind == COG_WAIT_SEMAPHORE && cog_wait_needs_holder(process->wait) && is_open)
            return dump_count_truncated(dump) > 0;
    }
    return false;
}

static void enter_in_ledger(struct dump_ledger *ledger, const struct inspection *inspection, struct dump *dump)
{
    if (!dump_ledger_enter(ledger, &inspection->vm.info, dump))
        return;
    size_t count;
    uint64_t listed_ns = steady_ns();
    AUTO_FREE struct vm_info *running = engine_list(inspection->engine, ALL_USERS, &count);
    dump_ledger_keep_only(ledger, running, count, listed_ns);
}

int dump_take(struct dump *dump, struct inspection *inspection, struct cog_process_finder *finder,
              struct dump_ledger *ledger, enum frame_detail details, struct error *error)
{
    const struct cog_vm *vm = &inspection->reader.vm;
    struct cog_processes *processes = cog_processes_new(&inspection->reader, finder, &inspection->vm.target);
    struct taking taking = {inspection, details, .processes = processes};
    struct cog_epoch start = cog_epoch_read(vm);
    read_frames_want(processes, details);
    processes->wants_locks = true;
    inspection_check_frozen(inspection);
    cog_scan_retry_damage(&finder->scan);
    int failures = read_until_settled(&taking);
    if (cog_processes_keep_fullest(processes))
        cog_deadlock_search_recount(&taking.search, processes);
    if (taking.has_met_cycle && !taking.search.confirmed)
        log_debug("a reading of %s showed a cycle that no other confirmed", inspection->vm.info.id);

    struct cog_epoch end = cog_epoch_read(vm);
    *dump = (struct dump){.time_ns = steady_ns(),
                          .notes = notes_of(processes->last.lacks) |
                                   (taking.search.unconfirmed ? DUMP_UNCONFIRMED_CYCLE : 0) |
                                   (taking.search.lacks_holders ? DUMP_LACKS_HOLDERS : 0),
                          .has_locks = true,
                          .eras = cog_reading_eras(processes),
                          .eden_start = cog_vm_global(vm, COG_EDEN_START),
                          .collections = processes->last.epoch.scavenges + processes->last.epoch.full_gcs};
    if (processes->last.lacks & COG_LACKS_CALM)
        dump->notes |= explain_lack_of_calm(inspection, &start, &end);
    int status = inspection_check_alive(inspection, error);
    bool has_switched_throughout =
        failures >= MAX_ATTEMPTS && end.process_switches - start.process_switches >= MAX_ATTEMPTS;
    struct dump_details detailed = {.dump = dump, .details = details};
    if (details & (DETAIL_BLOCK | DETAIL_LINE))
        detailed.sources = engine_hold_sources(inspection->engine, &inspection->vm);
    if (status == 0 && !assemble(dump, &detailed, processes, &taking.running, sampled_process(&taking)))
        dump->notes |= has_switched_throughout && !lacks_some(processes) ? DUMP_SWITCHED : DUMP_LACKS_RUNNING;
    dump->notes |= may_hide_semaphore_holder(dump) ? DUMP_CUT_HOLDERS : 0;
    if (status == 0)
        enter_in_ledger(ledger, inspection, dump);
    dump_details_finish(&detailed);
    if (cog_sites_are_full(&processes->sites))
        ARRAY_PUSH(&dump->detail_notes,
                   xstrdup("The frames have more details than a dump holds, so some show ? for theirs."));
    running_stack_free(&taking.running);
    cog_deadlock_search_clear(&taking.search);
    cog_processes_free(processes);
    return status;
}
