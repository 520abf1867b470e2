/* Joins the Processes in the heap with one sample of the Smalltalk thread, since only a sample can give the running
 * Process's stack. */
#include "daemon/inspect/dump_taker.h"

#include "daemon/host/clock.h"
#include "daemon/inspect/running_stack.h"
#include "daemon/model/marker_frames.h"
#include "util/clock.h"

enum {
    MAX_ATTEMPTS = 8,
    PLAIN_ATTEMPTS = 3, /* after these, assume that the VM switches Processes all the time */
};

static const char *name_of(const struct cog_processes *processes, uint32_t name)
{
    return name == COG_NO_NAME ? "" : processes->names.texts.items[name];
}

static bool looks_like(const struct cog_processes *processes, const struct cog_process *process,
                       const struct running_stack *running)
{
    return process->hash == running->process_id && process->priority == running->priority &&
           strcmp(name_of(processes, process->name), running->process_name ? running->process_name : "") == 0;
}

/* The Process whose stack was caught, if that is certain and leaves no other Process running. Either the VM has not
 * switched since, or only one Process has the sample's name, hash and priority. */
static const struct cog_process *find_sampled_process(const struct cog_processes *processes,
                                                      const struct running_stack *running, uint64_t switches_before)
{
    const struct cog_process *active = NULL, *namesake = NULL;
    size_t active_count = 0, namesake_count = 0;
    ARRAY_FOREACH (process, &processes->all) {
        if (process->state == COG_RUNNING && active_count++ == 0)
            active = process;
        if (looks_like(processes, process, running) && namesake_count++ == 0)
            namesake = process;
    }
    /* The switch count rises as a switch begins, so it misses a sample taken during one. Such a sample has no Process,
     * and so fails looks_like(). */
    if (processes->switches == switches_before && active_count == 1 && looks_like(processes, active, running))
        return active;
    bool is_alone = active_count == 0 || (active_count == 1 && active == namesake);
    return namesake_count == 1 && is_alone && !processes->lacks_some ? namesake : NULL;
}

static void add_frame(struct dump *dump, const char *name)
{
    ARRAY_PUSH(&dump->frames, text_table_index(&dump->names, name));
}

static void add_running(struct dump *dump, const struct running_stack *running)
{
    struct dumped_process process = {
        .name = text_table_index(&dump->names, running->process_name),
        .id = running->process_id,
        .priority = running->priority,
        .state = COG_RUNNING,
        .first_frame = dump->frames.count,
        .native_count = running->frames.count - running->smalltalk_count,
        .smalltalk_count = running->smalltalk_count,
    };
    for (size_t i = running->frames.count; i-- > 0;)
        add_frame(dump, running->frames.items[i]);
    ARRAY_PUSH(&dump->processes, process);
}

static void add_process(struct dump *dump, const struct cog_processes *processes, const struct cog_process *read)
{
    struct dumped_process process = {
        .name = text_table_index(&dump->names, name_of(processes, read->name)),
        .id = read->hash,
        .priority = read->priority,
        .state = read->state,
        .first_frame = dump->frames.count,
    };
    for (uint32_t i = 0; i < read->frame_count; i++) {
        uint32_t name = processes->frames.items[read->first_frame + i];
        add_frame(dump,
                  name == COG_NO_NAME ? incomplete_frame_name(INCOMPLETE_UNNAMED_METHOD) : name_of(processes, name));
    }
    if (missing_root_name(read->end))
        add_frame(dump, missing_root_name(read->end));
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

static void assemble(struct dump *dump, const struct cog_processes *processes, const struct running_stack *running,
                     const struct cog_process *sampled)
{
    size_t active_count = 0;
    ARRAY_FOREACH (process, &processes->all) {
        active_count += process->state == COG_RUNNING;
        if (process != sampled)
            add_process(dump, processes, process);
    }
    /* If the heap was read only in part and showed no running Process, the sample is trusted without a match. */
    if (sampled || (running->frames.count && processes->lacks_some && !active_count &&
                    (processes->all.count == 0 || processes->reader->is_frozen)))
        add_running(dump, running);
    else
        dump->notes |= running->priority && !processes->lacks_some ? DUMP_SWITCHED : DUMP_LACKS_RUNNING;
    if (processes->is_past_limit)
        dump->notes |= DUMP_PAST_LIMIT;
    if (dump->processes.count)
        qsort(dump->processes.items, dump->processes.count, sizeof *dump->processes.items, by_state_and_priority);
}

int dump_take(struct dump *dump, struct inspection *inspection, struct cog_process_finder *finder, struct error *error)
{
    const struct cog_vm *vm = &inspection->reader.vm;
    struct cog_processes *processes = cog_processes_new(&inspection->reader, finder, &inspection->vm.target);
    struct running_stack running = {0};
    const struct cog_process *sampled = NULL;
    inspection_check_frozen(inspection);
    /* The running stack is also taken first, so that there is something to show if reading the heap uses up all the
     * time. */
    running_stack_take(&running, inspection);
    cog_processes_read(processes);
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !inspection->has_given_up; attempt++) {
        uint64_t switches = cog_vm_global(vm, COG_PROCESS_SWITCHES);
        if (!running_stack_take(&running, inspection))
            break;
        processes->awaits_running = attempt >= PLAIN_ATTEMPTS;
        cog_processes_refresh(processes);
        sampled = find_sampled_process(processes, &running, switches);
        if (inspection->reader.is_frozen || (sampled && !running.is_incomplete && !processes->lacks_some))
            break;
    }

    *dump = (struct dump){.time_ns = steady_ns()};
    struct cog_epoch epoch = cog_epoch_read(vm);
    if (processes->lacks_some)
        dump->notes =
            inspection->reader.is_frozen && cog_epoch_is_collecting(&epoch) ? DUMP_IN_COLLECTION : DUMP_LACKS_PROCESSES;
    int status = inspection_check_alive(inspection, error);
    if (status == 0)
        assemble(dump, processes, &running, sampled);
    running_stack_free(&running);
    cog_processes_free(processes);
    return status;
}
