#include "daemon/engine/process_samples.h"

#include "daemon/model/markers.h"

#include <stdatomic.h>

enum {
    MARKER_FRAMES = 2 /* what is missing at the root, and the state */
};

struct emission {
    struct process_samples *samples;
    const struct cog_processes *read;
    process_sample_callback *emit;
    void *context;
    uint64_t first_serial;
    uint64_t running_key; /* who counts as running whatever was read, or 0 */
    struct map namesakes; /* how many have been met, by the name that they are shown under */
    struct map met;       /* by key */
};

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

/* The running Process is met first, so it is namesake 0, as it is in the samples of its thread. */
static struct known_process identify(struct emission *emission, const struct cog_process *process)
{
    char *name = name_of(emission->read, process);
    uint64_t shown_as = hash_of_shown_name(emission->read, process);
    uint32_t namesake = map_get(&emission->namesakes, shown_as);
    map_put(&emission->namesakes, shown_as, namesake + 1);
    return (struct known_process){hash_word(shown_as, namesake), name, process->hash, process->priority, namesake};
}

static struct profile_track track_of(const struct known_process *process)
{
    return (struct profile_track){.process_name = process->name,
                                  .process_id = process->id,
                                  .priority = process->priority,
                                  .namesake = process->namesake};
}

static void emit_lost(const struct emission *emission, const struct known_process *process)
{
    struct sample_frame frame = lost_frame();
    struct sample sample = {.frames = &frame, .frame_count = 1, .track = track_of(process), .flags = SAMPLE_LOST};
    emission->emit(emission->context, &sample);
}

static void push(struct process_samples *samples, const char *name, enum frame_kind kind, uint64_t serial)
{
    struct profile_frame *detail = &samples->details.items[samples->frames.count];
    *detail = (struct profile_frame){.name = name, .kind = kind};
    ARRAY_PUSH(&samples->frames, (struct sample_frame){.serial = serial, .frame = detail});
}

static void push_missing(struct process_samples *samples, const char *literal)
{
    push(samples, literal, FRAME_MISSING, frame_serial(SERIAL_CONSTANT, (uintptr_t)literal));
}

static void emit_stack(const struct emission *emission, const struct cog_process *process,
                       const struct known_process *who)
{
    struct process_samples *samples = emission->samples;
    const struct cog_processes *read = emission->read;
    struct sample sample = {.track = track_of(who)};
    samples->frames.count = 0;
    ARRAY_RESERVE(&samples->details, process->frame_count + MARKER_FRAMES);
    if (missing_root_name(process->end)) {
        push_missing(samples, missing_root_name(process->end));
        sample.flags = process->end == COG_END_TRUNCATED ? SAMPLE_TRUNCATED : SAMPLE_INCOMPLETE;
    }
    for (uint32_t i = process->frame_count; i-- > 0;) {
        uint32_t name = read->frames.items[process->first_frame + i];
        sample.flags |= name == COG_NO_NAME ? SAMPLE_INCOMPLETE : 0;
        if (name == COG_NO_NAME)
            push_missing(samples, incomplete_frame_name(INCOMPLETE_UNNAMED_METHOD));
        else
            push(samples, read->names.texts.items[name], FRAME_SMALLTALK,
                 frame_serial(SERIAL_READING, emission->first_serial + name));
    }
    ARRAY_PUSH(&samples->frames, process_state_frame(process->state));
    sample.frames = samples->frames.items;
    sample.frame_count = samples->frames.count;
    emission->emit(emission->context, &sample);
}

static void forget_known(struct process_samples *samples)
{
    ARRAY_FOREACH (process, &samples->known)
        free(process->name);
    samples->known.count = 0;
}

static void emit_read(struct emission *emission)
{
    /* A name's index may change between readings, so each reading has serials of its own. */
    static _Atomic uint64_t next_serial;
    const struct cog_processes *read = emission->read;
    emission->first_serial = atomic_fetch_add(&next_serial, read->names.texts.count);
    if (!read->lacks_some)
        forget_known(emission->samples);
    ARRAY_FOREACH (process, &read->all) {
        struct known_process who = identify(emission, process);
        bool has_run = emission->running_key ? who.key == emission->running_key : process->state == COG_RUNNING;
        if (!has_run && process->end == COG_END_UNSETTLED)
            emit_lost(emission, &who);
        else if (!has_run)
            emit_stack(emission, process, &who);

        if (read->lacks_some) {
            map_put(&emission->met, who.key, true);
        } else {
            who.name = who.name ? xstrdup(who.name) : NULL;
            ARRAY_PUSH(&emission->samples->known, who);
        }
    }
}

/* If the reading missed no known Process, its lost time goes to `No Smalltalk Process`, so that it is still counted. */
static void emit_missed(const struct emission *emission)
{
    size_t missed = 0;
    ARRAY_FOREACH (process, &emission->samples->known) {
        if (!map_get(&emission->met, process->key) && process->key != emission->running_key) {
            emit_lost(emission, process);
            missed++;
        }
    }
    if (missed == 0)
        emit_lost(emission, &(struct known_process){0});
}

void process_samples_emit(struct process_samples *samples, const struct cog_processes *read, bool is_late,
                          process_sample_callback *emit, void *context)
{
    struct emission emission = {.samples = samples, .read = read, .emit = emit, .context = context};
    if (read && (is_late || read->lacks_some))
        emission.running_key = samples->running_key;
    if (read)
        emit_read(&emission);
    if (!read || read->lacks_some)
        emit_missed(&emission);
    map_free(&emission.namesakes);
    map_free(&emission.met);
}

void process_samples_clear(struct process_samples *samples)
{
    forget_known(samples);
    ARRAY_FREE(&samples->known);
    ARRAY_FREE(&samples->frames);
    ARRAY_FREE(&samples->details);
}
