#include "cog/heap/processes.h"

#include "cog/heap/process_state.h"

enum {
    MAX_WALKS = 12,       /* of one Process within an epoch of objects */
    MAX_OLD_TRIES = 16,   /* epochs for one old Process */
    MAX_YOUNG_TRIES = 32, /* epochs for all the young ones */
    MAX_SERIALS = 1 << 16,
};

enum outcome {
    READ,
    ABSENT, /* terminated, or no longer a Process */
    MOVED,
};

struct cog_processes *cog_processes_new(struct cog_reader *reader, struct cog_process_finder *finder,
                                        const struct cog_target *target)
{
    struct cog_processes *processes = xcalloc(1, sizeof *processes);
    processes->reader = reader;
    processes->finder = finder;
    processes->cache = cog_page_cache_new(reader->vm.memory);
    processes->cached_vm = reader->vm;
    processes->cached_vm.memory = &processes->cache->memory;
    processes->walker = cog_walker_new(target, reader->vm.build->fp_ranges, processes->cached_vm.memory);
    processes->waits.vm = &processes->cached_vm;
    return processes;
}

void cog_processes_free(struct cog_processes *processes)
{
    if (!processes)
        return;
    cog_walker_free(processes->walker);
    free(processes->cache);
    ARRAY_FREE(&processes->last.all);
    ARRAY_FREE(&processes->fullest.all);
    ARRAY_FREE(&processes->fullest.frames);
    ARRAY_FREE(&processes->old);
    ARRAY_FREE(&processes->old_found);
    ARRAY_FREE(&processes->last.frames);
    text_table_free(&processes->names);
    cog_sites_clear(&processes->sites);
    map_free(&processes->name_by_serial);
    cog_wait_reader_clear(&processes->waits);
    free(processes);
}

void cog_processes_want_sites(struct cog_processes *processes, bool keeps_sites, bool wants_lines)
{
    processes->keeps_sites = keeps_sites;
    cog_walker_want_lines(processes->walker, wants_lines);
}

static u32 intern(struct cog_processes *processes, const char *name)
{
    processes->has_cut_names |= name && processes->name_bytes > COG_MAX_PROCESS_NAME_BYTES;
    if (!name || processes->name_bytes > COG_MAX_PROCESS_NAME_BYTES)
        return COG_NO_NAME;
    size_t known = processes->names.texts.count;
    u32 index = text_table_index(&processes->names, name);
    processes->name_bytes += index == known ? strlen(name) + 1 : 0;
    return index;
}

static struct cog_process_frame intern_frame(struct cog_processes *processes, const struct cog_frame *frame)
{
    u32 index = frame->name ? map_get(&processes->name_by_serial, frame->serial) - 1 : COG_NO_NAME;
    if (frame->name && index == COG_NO_NAME) {
        if (processes->name_by_serial.count >= MAX_SERIALS)
            map_free(&processes->name_by_serial);
        index = intern(processes, frame->name);
        map_put(&processes->name_by_serial, frame->serial, (u32)(index + 1));
    }
    bool has_site = processes->keeps_sites && index != COG_NO_NAME;
    return (struct cog_process_frame){index,
                                      has_site ? cog_sites_number(&processes->sites, index, frame) : COG_NO_SITE};
}

/* Appends its frames, but not yet the Process. */
static enum outcome walk(struct cog_processes *processes, u64 oop, struct cog_process *process)
{
    const struct cog_vm *vm = &processes->cached_vm;
    struct spur_object object = {oop, cog_vm_word(vm, oop)};
    *process =
        (struct cog_process){oop, .state = cog_process_state(vm, object), .first_frame = processes->last.frames.count};
    if (process->state != COG_RUNNING && !cog_process_finder_recognises(processes->finder, object.header))
        return ABSENT;
    const struct cog_frames *stack = cog_walker_process(processes->walker, oop);
    if (process->state == COG_SUSPENDED && cog_process_is_terminated(vm, object, stack))
        return ABSENT;
    process->name = intern(processes, stack->process_name);
    process->hash = stack->stack.process_hash;
    process->priority = stack->stack.priority;
    /* Only within a Process switch is there a Process on a list that has no context. */
    bool has_stack = process->state != COG_RUNNING && (stack->count || stack->stack.end != COG_END_COMPLETE);
    process->end = has_stack ? stack->stack.end : COG_END_UNSETTLED;
    process->round = processes->round;
    if (has_stack && processes->wants_locks)
        process->locks = cog_locks_read(&processes->waits, &processes->epoch, process->state == COG_WAITING, object,
                                        stack, cog_walker_activations(processes->walker));
    for (u32 i = 0; has_stack && i < stack->count; i++, process->frame_count++) {
        if (processes->last.frames.count >= COG_MAX_PROCESS_FRAMES) {
            process->end = COG_END_TRUNCATED;
            processes->has_cut_stacks = true;
            break;
        }
        ARRAY_PUSH(&processes->last.frames, intern_frame(processes, &stack->frames[i]));
    }
    return READ;
}

static u64 fingerprint(const struct cog_processes *processes, const struct cog_process *process, enum outcome outcome)
{
    u64 hash = hash_word(hash_word(hash_word(outcome, process->state), process->end), process->name);
    for (u32 i = 0; i < process->frame_count; i++) {
        struct cog_process_frame frame = processes->last.frames.items[process->first_frame + i];
        hash = hash_word(hash, (u64)frame.site << 32 | frame.name);
    }
    return hash;
}

static void begin_epoch(struct cog_processes *processes, const struct cog_epoch *epoch)
{
    processes->epoch = *epoch;
    cog_page_cache_empty(processes->cache);
}

static void forget_names(struct cog_processes *processes)
{
    /* Two copies of methods may have shared a slot within the walk, which leaves no trace of the one that was spoiled.
     */
    (processes->keeps_sites ? cog_walker_forget_names : cog_walker_forget_last_names)(processes->walker);
    cog_wait_reader_forget_classes(&processes->waits);
}

/* A walk counts if no Process switch came between it and the cache's first page. A VM that switches all the time never
 * allows that, so there it counts if the next walk, from fresh pages, finds the same. */
static enum outcome read_one(struct cog_processes *processes, u64 oop, struct cog_process *process)
{
    size_t first_frame = processes->last.frames.count;
    u64 previous = 0;
    struct cog_locks previous_locks = {0};
    struct cog_process last_seen = {0};
    for (int walks = 1;; walks++) {
        u64 misses = processes->cache->misses;
        enum outcome outcome = walk(processes, oop, process);
        bool is_whole = outcome == ABSENT || process->end < COG_END_FIRST_INCOMPLETE || process->state == COG_RUNNING;
        bool is_awaited = process->state == COG_RUNNING && processes->awaits_running && walks < MAX_WALKS;
        if (misses == processes->cache->misses && is_whole && process->state != COG_RUNNING)
            return outcome;

        struct cog_epoch before = processes->epoch, now = cog_epoch_read(&processes->reader->vm);
        bool is_still = cog_epoch_keeps_waiting_stacks(&before, &now), keeps_code = cog_epoch_keeps_code(&before, &now);
        u64 current = keeps_code ? fingerprint(processes, process, outcome) : 0;
        /* A Process that is read across a switch often looks terminated, so every walk must find it so. */
        bool is_sure = is_still || (keeps_code && current == previous && outcome == READ);
        if (!is_still || !is_whole || is_awaited)
            begin_epoch(processes, &now);
        if (process->state == COG_RUNNING)
            processes->last.switches = is_still ? now.process_switches : COG_UNKNOWN_SWITCHES;
        if (is_sure && !is_still)
            cog_locks_keep_common(&process->locks, &previous_locks);
        if (is_sure && !is_awaited && (is_whole || walks == MAX_WALKS))
            return outcome;

        previous = current;
        previous_locks = process->locks;
        process->locks = (struct cog_locks){0};
        processes->last.frames.count = first_frame;
        process->frame_count = 0;
        process->end = COG_END_UNSETTLED;
        last_seen = outcome == READ ? *process : last_seen;
        if (!keeps_code)
            forget_names(processes);
        if (!cog_epoch_keeps_objects(&before, &now))
            return MOVED;
        if (walks == MAX_WALKS || !processes->reader->may_go_on(processes->reader, is_sure && !is_awaited)) {
            *process = last_seen;
            return last_seen.oop ? READ : walks == MAX_WALKS ? ABSENT : MOVED;
        }
    }
}

/* Across scavenges, since it stays where it is. MOVED means a full collection, or that the reader gave up. */
static enum outcome read_old(struct cog_processes *processes, u64 oop, struct cog_process *process)
{
    for (int tries = 0; tries < MAX_OLD_TRIES; tries++) {
        enum outcome outcome = read_one(processes, oop, process);
        if (outcome != MOVED)
            return outcome;
        struct cog_epoch epoch;
        if (!cog_epoch_await(processes->reader, &epoch) ||
            !cog_epoch_keeps_old_objects(&processes->finder->scan.old_epoch, &epoch))
            return MOVED;
        begin_epoch(processes, &epoch);
    }
    process->name = COG_NO_NAME; /* it may be young */
    return READ;
}

static void forget_old(struct cog_processes *processes)
{
    processes->old.count = processes->old_read = processes->old_frames = processes->old_past_limit = 0;
    processes->old_found.count = 0;
}

static bool are_where_they_were(const struct cog_processes *processes)
{
    const __auto_type found = &processes->finder->found[COG_OLD_SPACE];
    for (size_t i = 0; i < processes->old_found.count; i++) {
        if (i == found->count || processes->old_found.items[i].oop != found->items[i].oop)
            return false;
    }
    return true;
}

/* Long-lived objects settle where compaction no longer moves them. If every Process is where it was, what has been read
 * still holds. So a VM that collects more often than they can all be read is read in parts. */
static void follow_old(struct cog_processes *processes)
{
    const struct cog_process_finder *finder = processes->finder;
    if (processes->generation != finder->generation && !are_where_they_were(processes))
        forget_old(processes);
    processes->generation = finder->generation;
    while (processes->old_found.count < finder->found[COG_OLD_SPACE].count)
        ARRAY_PUSH(&processes->old_found, finder->found[COG_OLD_SPACE].items[processes->old_found.count]);
}

/* Reads those that it has not read yet. */
static bool catch_up_with_old(struct cog_processes *processes)
{
    for (; processes->old_read < processes->old_found.count; processes->old_read++) {
        struct cog_process process;
        struct cog_found_process *found = &processes->finder->found[COG_OLD_SPACE].items[processes->old_read];
        enum outcome outcome =
            processes->reader->may_go_on(processes->reader, false) ? read_old(processes, found->oop, &process) : MOVED;
        if (outcome == MOVED)
            return false;
        found->life = outcome == READ ? COG_ALIVE : COG_TERMINATED;
        if (outcome == READ && processes->old.count < COG_MAX_PROCESSES) {
            ARRAY_PUSH(&processes->old, process);
            processes->old_frames = processes->last.frames.count;
        } else if (outcome == READ && process.state != COG_RUNNING) {
            processes->old_past_limit++;
        }
        processes->last.frames.count = processes->old_frames;
    }
    return true;
}

static void add(struct cog_reading *reading, const struct cog_process *process)
{
    if (reading->all.count < COG_MAX_PROCESSES) {
        ARRAY_PUSH(&reading->all, *process);
    } else {
        reading->lacks |= COG_PAST_PROCESS_LIMIT;
        reading->left_out.alive++;
    }
}

/* Once objects have moved, the addresses of the rest are of no use, and they are only counted. */
static void add_fresh(struct cog_processes *processes, u64 oop, enum cog_life life)
{
    struct cog_reading *reading = &processes->last;
    struct cog_process process;
    bool may_read = !(reading->lacks & COG_LACKS_CALM) && processes->reader->may_go_on(processes->reader, false);
    enum outcome outcome = may_read ? read_one(processes, oop, &process) : MOVED;
    if (outcome == READ)
        add(reading, &process);
    if (outcome == MOVED) {
        reading->lacks |= COG_LACKS_CALM;
        cog_process_count_add(&reading->left_out, life);
    }
}

/* Returns its address, or 0. */
static u64 add_active(struct cog_processes *processes)
{
    const struct cog_vm *vm = &processes->cached_vm;
    u64 active = spur_slot(vm, cog_scheduler(vm), SCHEDULER_ACTIVE_PROCESS).oop;
    if (active) {
        add_fresh(processes, active, COG_ALIVE);
    } else {
        struct cog_epoch now = cog_epoch_read(&processes->reader->vm);
        processes->last.lacks |= cog_epoch_keeps_objects(&processes->epoch, &now) ? COG_LACKS_SENSE : COG_LACKS_CALM;
    }
    return active;
}

/* The young Processes are read only within the epoch of the scan. The running one comes first, so that `switches` is
 * fresh. */
static void gather(struct cog_processes *processes)
{
    struct cog_reading *reading = &processes->last;
    struct cog_epoch now = cog_epoch_read(&processes->reader->vm);
    const struct cog_scan *scan = &processes->finder->scan;
    bool has_young = scan->knows_young && cog_epoch_keeps_objects(&scan->epoch, &now);
    bool has_old = has_young || (cog_epoch_keeps_old_objects(&scan->old_epoch, &now) && !cog_epoch_is_collecting(&now));
    begin_epoch(processes, &now);
    reading->epoch = now;
    reading->lacks |= has_old ? 0 : COG_LACKS_CALM;
    u64 active = has_old ? add_active(processes) : 0;

    ARRAY_FOREACH (process, &processes->old) {
        if (process->oop != active && process->state == COG_RUNNING)
            add_fresh(processes, process->oop, COG_ALIVE);
        else if (process->oop != active)
            add(reading, process);
    }
    reading->lacks |= has_young ? 0 : COG_LACKS_CALM;
    /* Without a whole scan of them, some of the young ones may be among the old by now. */
    for (int space = COG_PAST_SPACE; scan->knows_young && space < COG_SPACE_COUNT; space++) {
        ARRAY_FOREACH (found, &processes->finder->found[space]) {
            if (found->oop != active)
                add_fresh(processes, found->oop, found->life);
        }
    }
    for (size_t i = processes->old_read; i < processes->old_found.count; i++) {
        reading->lacks |= COG_LACKS_CALM;
        if (processes->old_found.items[i].oop != active)
            cog_process_count_add(&reading->left_out, processes->old_found.items[i].life);
    }
}

static void note_lacks(struct cog_processes *processes, bool is_scanned)
{
    struct cog_reading *reading = &processes->last;
    const struct cog_process_finder *finder = processes->finder;
    if (!is_scanned || !finder->scan.knows_young || cog_epoch_is_collecting(&finder->scan.epoch))
        reading->lacks |= COG_LACKS_CALM | COG_LACKS_COUNT;
    reading->lacks |= cog_scan_is_damaged(&finder->scan) ? COG_LACKS_SENSE | COG_LACKS_COUNT : 0;
    reading->lacks |= (processes->old_past_limit ? COG_PAST_PROCESS_LIMIT : 0) |
                      (processes->has_cut_stacks ? COG_PAST_FRAME_LIMIT : 0) |
                      (processes->has_cut_names ? COG_PAST_NAME_LIMIT : 0);
    reading->left_out.alive += processes->old_past_limit;
    for (int space = 0; space < COG_SPACE_COUNT; space++) {
        struct cog_process_count excess = finder->excess[space];
        reading->lacks |= excess.alive || excess.maybe_alive ? COG_PAST_OBJECT_LIMIT : 0;
        reading->left_out.alive += excess.alive;
        reading->left_out.maybe_alive += excess.maybe_alive;
    }
}

static void begin_try(struct cog_processes *processes)
{
    struct cog_reading *reading = &processes->last;
    const struct cog_scan *scan = &processes->finder->scan;
    if (cog_reading_is_fuller(reading, &processes->fullest))
        cog_reading_copy(&processes->fullest, reading);
    reading->all.count = reading->lacks = 0;
    reading->frames.count = processes->old_frames;
    reading->switches = COG_UNKNOWN_SWITCHES;
    reading->left_out = (struct cog_process_count){0};
    begin_epoch(processes, scan->knows_young ? &scan->epoch : &scan->old_epoch);
}

void cog_processes_refresh(struct cog_processes *processes)
{
    struct cog_process_finder *finder = processes->finder;
    u64 scavenges = cog_vm_global(&processes->reader->vm, COG_SCAVENGES);
    processes->round++;
    for (int vain_tries = 0; vain_tries < MAX_YOUNG_TRIES;) {
        /* After a scavenge, a Process in eden is younger than this reading. Eden can fill faster than it is read. */
        bool has_scavenged = cog_vm_global(&processes->reader->vm, COG_SCAVENGES) != scavenges;
        bool is_scanned =
            cog_process_finder_update(finder, processes->reader, has_scavenged ? COG_WITHOUT_EDEN : COG_WITH_EDEN);
        /* A scan that was cut short still gives a count, but that of an earlier, whole one is better. */
        if (is_scanned || !processes->old_found.count)
            follow_old(processes);
        size_t old_read = processes->old_read;
        begin_try(processes);
        bool has_old = is_scanned && catch_up_with_old(processes);
        gather(processes);
        bool is_whole = !(processes->last.lacks & COG_LACKS_CALM);
        note_lacks(processes, is_scanned);
        if (is_whole || !is_scanned || !processes->reader->may_go_on(processes->reader, false))
            return;
        bool is_midway_through_old = !has_old && processes->old_read > old_read;
        if (!is_midway_through_old)
            vain_tries++;
    }
}

void cog_processes_read(struct cog_processes *processes)
{
    forget_old(processes);
    if (processes->name_bytes > COG_MAX_PROCESS_NAME_BYTES / 2 || processes->sites.bytes > COG_MAX_SITE_BYTES / 2) {
        text_table_free(&processes->names);
        cog_sites_clear(&processes->sites);
        map_free(&processes->name_by_serial);
        processes->name_bytes = 0;
    }
    processes->last.all.count = processes->fullest.all.count = 0;
    processes->has_cut_stacks = processes->has_cut_names = false;
    cog_processes_refresh(processes);
}

bool cog_processes_read_again(struct cog_processes *processes, struct cog_process *process)
{
    if (!cog_epoch_keeps_objects(&processes->last.epoch, &processes->epoch) ||
        !processes->reader->may_go_on(processes->reader, false))
        return false;
    struct cog_process fresh;
    u64 switches = processes->last.switches;
    enum outcome outcome = read_one(processes, process->oop, &fresh);
    processes->last.switches = switches;
    if (outcome == READ && fresh.frame_count) {
        *process = fresh;
    } else if (outcome != MOVED) {
        process->locks = (struct cog_locks){.knows_holds = outcome == ABSENT};
        process->round = processes->round;
    }
    return outcome != MOVED;
}

struct cog_locks cog_processes_peek_locks(struct cog_processes *processes, const struct cog_epoch *epoch, u64 oop)
{
    struct cog_process process;
    struct cog_reading kept = processes->last;
    begin_epoch(processes, epoch);
    enum outcome outcome = read_one(processes, oop, &process);
    processes->last.frames.count = kept.frames.count;
    processes->last.switches = kept.switches;
    return outcome == READ ? process.locks : (struct cog_locks){0};
}

bool cog_processes_keep_fullest(struct cog_processes *processes)
{
    if (!(processes->last.lacks & COG_LACKS_SOME) || !cog_reading_is_fuller(&processes->fullest, &processes->last))
        return false;
    cog_reading_copy(&processes->last, &processes->fullest);
    forget_old(processes); /* their frames have been overwritten */
    return true;
}

bool cog_processes_peek_running(struct cog_processes *processes, struct cog_process *running)
{
    const struct cog_vm *vm = &processes->cached_vm;
    struct cog_epoch before = cog_epoch_read(&processes->reader->vm);
    if (before.gc_phase == GC_PHASE_COMPACTION)
        return false;
    begin_epoch(processes, &before);
    u64 active = spur_slot(vm, cog_scheduler(vm), SCHEDULER_ACTIVE_PROCESS).oop;
    bool is_read = active && walk(processes, active, running) == READ && running->state == COG_RUNNING;
    struct cog_epoch after = cog_epoch_read(&processes->reader->vm);
    if (cog_epoch_keeps_objects(&before, &after))
        return is_read;
    forget_names(processes);
    return false;
}
