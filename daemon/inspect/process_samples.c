#include "daemon/inspect/process_samples.h"

#include "daemon/inspect/read_frames.h"
#include "daemon/model/marker_frames.h"

#include <stdatomic.h>

/* The name under which the time of Processes goes that were counted, but never read. */
#define NAME_OF_UNREAD "[not read]"

enum {
    MARKER_FRAMES = 2 /* what is missing at the root, and the state */
};

struct planning {
    struct process_samples *samples;
    const struct cog_processes *read;
    uint64_t running_key; /* the Process that counts as running whatever the reading says, or 0 */
    struct map namesakes; /* how many have been met, by the name that they are shown under */
    struct map met;       /* by key */
};

static bool lacks_some(const struct cog_processes *read)
{
    return read->last.lacks & COG_LACKS_SOME;
}

static char *name_of(const struct cog_processes *read, const struct cog_process *process)
{
    return process->name == COG_NO_NAME ? NULL : read->names.texts.items[process->name];
}

static uint64_t hash_of_shown_name(const struct cog_processes *read, const struct cog_process *process)
{
    const char *name = name_of(read, process);
    return hash_word(name && *name ? hash_text(0, name) : process->hash, process->priority);
}

void process_samples_begin(struct process_samples *samples, struct cog_processes *processes)
{
    struct cog_process running;
    uint64_t switches = cog_vm_global(&processes->reader->vm, COG_PROCESS_SWITCHES);
    if (cog_processes_peek_running(processes, &running))
        samples->running_key = hash_word(hash_of_shown_name(processes, &running), 0);
    else if (switches != samples->running_switches)
        samples->running_key = 0;
    samples->running_switches = switches;
}

/* Processes that are shown under one name are numbered from 0, in `namesake`. The running Process is met first, so it
 * gets 0, as it does in the samples of its thread. */
static struct known_process identify(struct planning *planning, const struct cog_process *process)
{
    char *name = name_of(planning->read, process);
    uint64_t shown_as = hash_of_shown_name(planning->read, process);
    uint32_t namesake = map_get(&planning->namesakes, shown_as);
    map_put(&planning->namesakes, shown_as, namesake + 1);
    return (struct known_process){hash_word(shown_as, namesake), name, process->hash, process->priority, namesake};
}

static struct profile_track track_of(const struct known_process *process)
{
    return (struct profile_track){.process_name = process->name,
                                  .process_id = process->id,
                                  .priority = process->priority,
                                  .namesake = process->namesake};
}

static struct profile_frame *next_storage(struct process_samples *samples)
{
    return &samples->details.items[samples->frames.count];
}

struct sample process_samples_at(struct process_samples *samples, size_t index)
{
    const struct cog_processes *read = samples->read;
    struct planned_sample planned = {.who = {.name = NAME_OF_UNREAD, .namesake = index - samples->planned.count}};
    if (index < samples->planned.count)
        planned = samples->planned.items[index];
    const struct cog_process *process = planned.process;
    struct sample sample = {.track = track_of(&planned.who)};
    samples->frames.count = 0;
    if (!process) {
        ARRAY_PUSH(&samples->frames, lost_frame());
        return (struct sample){
            .frames = samples->frames.items, .frame_count = 1, .track = sample.track, .flags = SAMPLE_LOST};
    }

    ARRAY_RESERVE(&samples->details, process->frame_count + MARKER_FRAMES);
    if (missing_root_name(process->end)) {
        struct sample_frame root = read_missing_frame(missing_root_name(process->end), next_storage(samples));
        ARRAY_PUSH(&samples->frames, root);
        sample.flags = process->end == COG_END_TRUNCATED ? SAMPLE_TRUNCATED : SAMPLE_INCOMPLETE;
    }
    for (uint32_t i = process->frame_count; i-- > 0;) {
        struct cog_process_frame frame = read->last.frames.items[process->first_frame + i];
        struct sample_frame pushed = read_frame(read, frame, samples->first_serial, next_storage(samples));
        ARRAY_PUSH(&samples->frames, pushed);
        sample.flags |= frame.name == COG_NO_NAME ? SAMPLE_INCOMPLETE : 0;
    }
    ARRAY_PUSH(&samples->frames, process_state_frame(process->state));
    sample.frames = samples->frames.items;
    sample.frame_count = samples->frames.count;
    return sample;
}

static void plan(const struct planning *planning, const struct known_process *who, const struct cog_process *process)
{
    ARRAY_PUSH(&planning->samples->planned, (struct planned_sample){*who, process});
}

static void forget_known(struct process_samples *samples)
{
    ARRAY_FOREACH (process, &samples->known)
        free(process->name);
    samples->known.count = 0;
}

static void plan_read(struct planning *planning)
{
    /* A name's index may change between readings, so each reading has serials of its own. */
    static _Atomic uint64_t next_serial;
    const struct cog_processes *read = planning->read;
    planning->samples->first_serial = atomic_fetch_add(&next_serial, read_frames_serial_count(read));
    if (!lacks_some(read))
        forget_known(planning->samples);
    ARRAY_FOREACH (process, &read->last.all) {
        struct known_process who = identify(planning, process);
        bool has_run = planning->running_key ? who.key == planning->running_key : process->state == COG_RUNNING;
        if (!has_run)
            plan(planning, &who, process->end == COG_END_UNSETTLED ? NULL : process);
        if (lacks_some(read)) {
            map_put(&planning->met, who.key, true);
        } else {
            who.name = who.name ? xstrdup(who.name) : NULL;
            ARRAY_PUSH(&planning->samples->known, who);
        }
    }
}

/* Returns how many known Processes the reading missed, the running one included. */
static size_t plan_missed(const struct planning *planning)
{
    size_t missed = 0;
    ARRAY_FOREACH (process, &planning->samples->known) {
        if (map_get(&planning->met, process->key))
            continue;
        missed++;
        if (process->key != planning->running_key)
            plan(planning, process, NULL);
    }
    return missed;
}

/* A walk of the heap that was cut short has found only some of the Processes, so an earlier count may be better. */
static void count_processes(struct process_samples *samples, const struct cog_reading *reading)
{
    size_t found = reading->all.count + reading->left_out.alive;
    samples->has_whole_count |= !(reading->lacks & COG_LACKS_COUNT);
    if (!(reading->lacks & COG_LACKS_COUNT) || found > samples->process_count)
        samples->process_count = found;
}

void process_samples_plan(struct process_samples *samples, const struct cog_processes *read, bool is_late)
{
    struct planning planning = {.samples = samples, .read = read};
    bool is_whole = read && !lacks_some(read);
    samples->read = read;
    samples->planned.count = 0;
    if (is_late || !is_whole)
        planning.running_key = samples->running_key;
    if (read) {
        plan_read(&planning);
        count_processes(samples, &read->last);
    }
    size_t planned_from_read = samples->planned.count, missed = is_whole ? 0 : plan_missed(&planning);
    samples->left_out = samples->process_count - (read ? read->last.all.count : 0);
    samples->unread = samples->left_out > missed ? samples->left_out - missed : 0;
    /* If no Process is known to be missing, the lost time goes to `No Smalltalk Process`, so that it is still counted.
     */
    if (!is_whole && samples->planned.count == planned_from_read && !samples->unread)
        plan(&planning, &(struct known_process){0}, NULL);
    map_free(&planning.namesakes);
    map_free(&planning.met);
}

size_t process_samples_count(const struct process_samples *samples)
{
    return samples->planned.count + samples->unread;
}

void process_samples_clear(struct process_samples *samples)
{
    forget_known(samples);
    ARRAY_FREE(&samples->known);
    ARRAY_FREE(&samples->planned);
    ARRAY_FREE(&samples->frames);
    ARRAY_FREE(&samples->details);
}
