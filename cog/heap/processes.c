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
    return processes;
}

void cog_processes_free(struct cog_processes *processes)
{
    if (!processes)
        return;
    cog_walker_free(processes->walker);
    free(processes->cache);
    ARRAY_FREE(&processes->all);
    ARRAY_FREE(&processes->old);
    ARRAY_FREE(&processes->old_addresses);
    ARRAY_FREE(&processes->frames);
    text_table_free(&processes->names);
    map_free(&processes->name_by_serial);
    free(processes);
}

static u32 intern(struct cog_processes *processes, const char *name)
{
    processes->is_past_limit |= processes->name_bytes > COG_MAX_PROCESS_NAME_BYTES;
    if (!name || processes->name_bytes > COG_MAX_PROCESS_NAME_BYTES)
        return COG_NO_NAME;
    size_t known = processes->names.texts.count;
    u32 index = text_table_index(&processes->names, name);
    processes->name_bytes += index == known ? strlen(name) + 1 : 0;
    return index;
}

static u32 intern_frame(struct cog_processes *processes, const struct cog_frame *frame)
{
    u32 index = frame->name ? map_get(&processes->name_by_serial, frame->serial) - 1 : COG_NO_NAME;
    if (frame->name && index == COG_NO_NAME) {
        if (processes->name_by_serial.count >= MAX_SERIALS)
            map_free(&processes->name_by_serial);
        index = intern(processes, frame->name);
        map_put(&processes->name_by_serial, frame->serial, (u32)(index + 1));
    }
    return index;
}

/* Appends its frames, but not yet the Process. */
static enum outcome walk(struct cog_processes *processes, u64 oop, struct cog_process *process)
{
    const struct cog_vm *vm = &processes->cached_vm;
    struct spur_object object = {oop, cog_vm_word(vm, oop)};
    *process =
        (struct cog_process){oop, .state = cog_process_state(vm, object), .first_frame = processes->frames.count};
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
    for (u32 i = 0; has_stack && i < stack->count; i++, process->frame_count++) {
        if (processes->frames.count >= COG_MAX_PROCESS_FRAMES) {
            process->end = COG_END_TRUNCATED;
            processes->is_past_limit = true;
            break;
        }
        ARRAY_PUSH(&processes->frames, intern_frame(processes, &stack->frames[i]));
    }
    return READ;
}

static u64 fingerprint(const struct cog_processes *processes, const struct cog_process *process, enum outcome outcome)
{
    u64 hash = hash_word(hash_word(hash_word(outcome, process->state), process->end), process->name);
    for (u32 i = 0; i < process->frame_count; i++)
        hash = hash_word(hash, processes->frames.items[process->first_frame + i]);
    return hash;
}

static void begin_epoch(struct cog_processes *processes, const struct cog_epoch *epoch)
{
    processes->epoch = *epoch;
    cog_page_cache_empty(processes->cache);
}

/* A walk counts if no Process switch came between it and the cache's first page. A VM that switches all the time never
 * allows that, so there it counts if the next walk, from fresh pages, finds the same. */
static enum outcome read_one(struct cog_processes *processes, u64 oop, struct cog_process *process)
{
    size_t first_frame = processes->frames.count;
    u64 previous = 0;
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
            processes->switches = is_still ? now.process_switches : COG_UNKNOWN_SWITCHES;
        if (is_sure && !is_awaited && (is_whole || walks == MAX_WALKS))
            return outcome;

        previous = current;
        processes->frames.count = first_frame;
        process->frame_count = 0;
        process->end = COG_END_UNSETTLED;
        last_seen = outcome == READ ? *process : last_seen;
        if (!keeps_code)
            cog_walker_forget_names(processes->walker);
        if (!cog_epoch_keeps_objects(&before, &now))
            return MOVED;
        if (walks == MAX_WALKS || !processes->reader->may_go_on(processes->reader, is_sure && !is_awaited)) {
            *process = last_seen;
            return last_seen.oop ? READ : ABSENT;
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

static bool has_room(struct cog_processes *processes, size_t count)
{
    processes->is_past_limit |= count >= COG_MAX_PROCESSES;
    return count < COG_MAX_PROCESSES;
}

static void forget_old(struct cog_processes *processes)
{
    processes->old.count = processes->old_read = processes->old_frames = 0;
    processes->old_addresses.count = 0;
}

/* Long-lived objects settle where compaction no longer moves them. If every Process is where it was, what has been read
 * still holds. So a VM that collects more often than they can all be read is read in parts. */
static void follow_old(struct cog_processes *processes)
{
    const struct cog_process_finder *finder = processes->finder;
    const u64 *found = finder->addresses[COG_OLD_SPACE].items;
    size_t known = processes->old_addresses.count, count = finder->addresses[COG_OLD_SPACE].count;
    if (processes->generation != finder->generation && known &&
        (count < known || memcmp(processes->old_addresses.items, found, known * sizeof *found) != 0))
        forget_old(processes);
    processes->generation = finder->generation;
    while (processes->old_addresses.count < count) {
        u64 oop = found[processes->old_addresses.count];
        ARRAY_PUSH(&processes->old_addresses, oop);
    }
}

/* Reads those that it has not read yet. */
static bool catch_up_with_old(struct cog_processes *processes)
{
    const struct cog_process_finder *finder = processes->finder;
    for (; processes->old_read < finder->addresses[COG_OLD_SPACE].count; processes->old_read++) {
        struct cog_process process;
        u64 oop = finder->addresses[COG_OLD_SPACE].items[processes->old_read];
        enum outcome outcome =
            processes->reader->may_go_on(processes->reader, false) ? read_old(processes, oop, &process) : MOVED;
        if (outcome == MOVED)
            return false;
        if (outcome == READ && has_room(processes, processes->old.count))
            ARRAY_PUSH(&processes->old, process);
        processes->old_frames = processes->frames.count;
    }
    return true;
}

static bool add_fresh(struct cog_processes *processes, u64 oop)
{
    struct cog_process process;
    enum outcome outcome =
        processes->reader->may_go_on(processes->reader, false) ? read_one(processes, oop, &process) : MOVED;
    if (outcome == READ && has_room(processes, processes->all.count))
        ARRAY_PUSH(&processes->all, process);
    return outcome != MOVED;
}

/* Returns whether that was within the epoch of the scan. If not, the young Processes are left out. The running one
 * comes first, so that `switches` is fresh. */
static bool gather(struct cog_processes *processes)
{
    const struct cog_vm *vm = &processes->cached_vm;
    struct cog_epoch now = cog_epoch_read(&processes->reader->vm);
    const struct cog_scan *scan = &processes->finder->scan;
    bool has_young = scan->knows_young && cog_epoch_keeps_objects(&scan->epoch, &now);
    bool is_whole =
        has_young || (cog_epoch_keeps_old_objects(&scan->old_epoch, &now) && !cog_epoch_is_collecting(&now));
    begin_epoch(processes, &now);
    u64 active = is_whole ? spur_slot(vm, cog_scheduler(vm), SCHEDULER_ACTIVE_PROCESS).oop : 0;
    is_whole = is_whole && active && add_fresh(processes, active);

    ARRAY_FOREACH (process, &processes->old) {
        if (process->oop != active && process->state == COG_RUNNING)
            is_whole = is_whole && add_fresh(processes, process->oop);
        else if (process->oop != active && has_room(processes, processes->all.count))
            ARRAY_PUSH(&processes->all, *process);
    }
    for (int space = COG_PAST_SPACE; has_young && space < COG_SPACE_COUNT; space++) {
        ARRAY_FOREACH (oop, &processes->finder->addresses[space])
            is_whole = is_whole && (*oop == active || add_fresh(processes, *oop));
    }
    return is_whole && has_young;
}

void cog_processes_refresh(struct cog_processes *processes)
{
    struct cog_process_finder *finder = processes->finder;
    bool is_whole = false, goes_on = true;
    u64 scavenges = cog_vm_global(&processes->reader->vm, COG_SCAVENGES);
    for (int vain_tries = 0; !is_whole && goes_on && vain_tries < MAX_YOUNG_TRIES;) {
        /* After a scavenge, a Process in eden is younger than this reading. Eden can fill faster than it is read. */
        bool has_scavenged = cog_vm_global(&processes->reader->vm, COG_SCAVENGES) != scavenges;
        goes_on =
            cog_process_finder_update(finder, processes->reader, has_scavenged ? COG_WITHOUT_EDEN : COG_WITH_EDEN);
        if (goes_on)
            follow_old(processes);
        size_t old_read = processes->old_read;
        processes->all.count = 0;
        processes->frames.count = processes->old_frames;
        processes->switches = COG_UNKNOWN_SWITCHES;
        begin_epoch(processes, finder->scan.knows_young ? &finder->scan.epoch : &finder->scan.old_epoch);
        bool has_old = goes_on && catch_up_with_old(processes);
        is_whole = gather(processes) && has_old;
        bool is_midway_through_old = !has_old && processes->old_read > old_read;
        if (!is_midway_through_old)
            vain_tries++;
    }
    processes->lacks_some = !is_whole || finder->scan.is_damaged || cog_epoch_is_collecting(&finder->scan.epoch);
    processes->is_past_limit |= finder->has_too_many;
}

void cog_processes_read(struct cog_processes *processes)
{
    forget_old(processes);
    if (processes->name_bytes > COG_MAX_PROCESS_NAME_BYTES / 2) {
        text_table_free(&processes->names);
        map_free(&processes->name_by_serial);
        processes->name_bytes = 0;
    }
    processes->is_past_limit = false;
    cog_processes_refresh(processes);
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
    cog_walker_forget_names(processes->walker);
    return false;
}
