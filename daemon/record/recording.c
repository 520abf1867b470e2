#include "daemon/record/recording.h"

#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "daemon/model/counters/log.h"
#include "daemon/model/labels.h"
#include "daemon/model/sample_counts.h"
#include "daemon/record/gatherer.h"
#include "daemon/record/notes.h"
#include "daemon/record/progress.h"
#include "daemon/record/selection.h"
#include "daemon/symbolize/sources.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/map.h"

#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>

/* Collections that are further apart than this get exact markers. */
#define COUNTERS_INTERVAL_NS (20 * NS_PER_MS)
#define SLICE_COUNTERS_INTERVAL_NS (250 * NS_PER_MS)
#define LARGE_SLICE_BYTES (1 << 20)

struct recording {
    struct sink sink; /* first, so that a callback can cast it */
    const struct recording_source *source;
    char id[24];
    _Atomic uint32_t references;

    /* Held across what takes long: leaving the engine, and reading debug information. */
    pthread_mutex_t stop_lock, profile_lock;
    struct profile *profile;

    /* Guards the rest. The engine's callbacks take it, so nothing slow happens under it. */
    pthread_mutex_t lock;
    struct selection selection;
    struct gatherer *gatherer;
    struct survivors survivors;
    struct counter_log counters;
    struct recording_progress progress;
    struct charge bytes;
};

const char *stop_reason_name(enum stop_reason reason)
{
    static const char *const names[] = {
        [NOT_STOPPED] = "",         [STOP_DURATION] = "duration",
        [STOP_REQUEST] = "request", [STOP_TARGET_ENDED] = "target_ended",
        [STOP_LIMIT] = "limit",
    };
    return names[reason];
}

/* Call it with the lock, after anything that the recording holds has grown. */
static void charge_growth(struct recording *recording)
{
    charge_set(&recording->bytes, sizeof *recording + gatherer_bytes(recording->gatherer) + recording->counters.bytes +
                                      survivors_bytes(&recording->survivors) + ARRAY_BYTES(&recording->progress.vms));
}

/* Call it with the lock, before anything is added. Once the answer is no, the recording's time has ended. */
static bool has_room(struct recording *recording)
{
    if (!recording->progress.full_ns && !account_has_room(recording->bytes.account, RESOURCE_RECORDED_BYTES))
        recording->progress.full_ns = steady_ns();
    return !recording->progress.full_ns;
}

static bool wants(struct sink *sink, const struct vm_info *vm)
{
    struct recording *recording = (struct recording *)sink;
    pthread_mutex_lock(&recording->lock);
    bool is_wanted = selection_wants(&recording->selection, vm);
    pthread_mutex_unlock(&recording->lock);
    return is_wanted;
}

/* A VM can change hands after it was wanted. From then on, only its end is noted. */
static void on_vm(struct sink *sink, const struct vm_info *vm)
{
    struct recording *recording = (struct recording *)sink;
    bool is_visible = caller_sees(&recording->selection.target.caller, vm->uid);
    pthread_mutex_lock(&recording->lock);
    struct vm_info *known = progress_find_vm(&recording->progress, vm->id);
    recording->progress.has_lost_vm |= known && !is_visible;
    if (known && is_visible) {
        *known = *vm;
    } else if (known) {
        known->ended_ns = vm->ended_ns;
        known->is_end_unknown = vm->is_end_unknown;
    } else if (is_visible) {
        progress_add_vm(&recording->progress, vm);
    }
    charge_growth(recording);
    pthread_mutex_unlock(&recording->lock);
}

static void on_sample(struct sink *sink, const struct sample *whole)
{
    struct recording *recording = (struct recording *)sink;
    struct sample sample = *whole;
    pthread_mutex_lock(&recording->lock);
    if (progress_cut_to_time(&recording->progress, &sample) &&
        caller_sees(&recording->selection.target.caller, sample.vm->uid) && has_room(recording)) {
        if (sink->mode == PROFILE_RETAINED)
            survivors_add(&recording->survivors, recording->gatherer, &sample);
        else
            gatherer_add(recording->gatherer, &sample);
        recording->progress.is_over_share |= sample.is_over_share;
        sample_counts_add(&recording->progress.counts, sink->mode, sample.weight, sample.flags);
        recording->progress.total += sample.weight;
        charge_growth(recording);
    }
    pthread_mutex_unlock(&recording->lock);
}

static void on_fate(struct sink *sink, const struct vm_info *vm, uint64_t object_id, enum cog_fate fate)
{
    struct recording *recording = (struct recording *)sink;
    pthread_mutex_lock(&recording->lock);
    survivors_note_fate(&recording->survivors, vm, object_id, fate);
    pthread_mutex_unlock(&recording->lock);
}

static void on_unfollowable(struct sink *sink, const struct vm_info *vm, const char *reason)
{
    struct recording *recording = (struct recording *)sink;
    pthread_mutex_lock(&recording->lock);
    survival_note_unfollowable(&recording->progress.survival, caller_shown_pid(&recording->selection.target.caller, vm),
                               reason);
    pthread_mutex_unlock(&recording->lock);
}

/* A VM stamps its collections by the wall clock. */
static struct cog_last_collection in_steady_time(struct cog_last_collection last)
{
    int64_t offset_ns = clock_offset_at(steady_ns());
    last.start_ns -= last.start_ns ? offset_ns : 0;
    last.end_ns -= last.end_ns ? offset_ns : 0;
    return last;
}

static void on_counters(struct sink *sink, const struct vm_info *vm, const struct cog_last_collection *last)
{
    struct recording *recording = (struct recording *)sink;
    struct recording_progress *progress = &recording->progress;
    if (progress->options.in_slices) {
        on_vm(sink, vm);
        return;
    }
    pthread_mutex_lock(&recording->lock);
    /* The first reading comes while the recording is being armed, so only the end is cut. */
    uint64_t duration_ns = progress->started_ns ? progress->options.duration_ns : 0;
    if ((!duration_ns || vm->counters.time_ns < progress->started_ns + duration_ns) &&
        caller_sees(&recording->selection.target.caller, vm->uid) && has_room(recording)) {
        struct cog_last_collection collection = in_steady_time(*last);
        counter_log_add(&recording->counters, vm, &collection);
        charge_growth(recording);
    }
    pthread_mutex_unlock(&recording->lock);
}

static void on_process_reading(struct sink *sink, const struct process_reading *reading)
{
    struct recording *recording = (struct recording *)sink;
    pthread_mutex_lock(&recording->lock);
    process_notes_add(&recording->progress.process_notes, reading);
    pthread_mutex_unlock(&recording->lock);
}

static struct gatherer *new_gatherer(const struct recording_options *options)
{
    struct gatherer *gatherer =
        gatherer_new(options->mode, options->rate_hz, !options->in_slices && !options->without_sources);
    gatherer_keep_details(gatherer, options->details);
    return gatherer;
}

/* Call it with the lock. A target that names VMs by anything but pid or id may yet get others. */
static int check_followable(const struct recording *recording, struct error *error)
{
    const struct survival *survival = &recording->progress.survival;
    const struct target *target = &recording->selection.target;
    bool is_settled = target->kind == TARGET_VM || (target->kind == TARGET_PID && !target->subprocesses);
    if (!is_settled || !survival->unfollowable_vms || survival->unfollowable_vms < recording->progress.vms.count)
        return 0;
    return error_set(error, -ENOTSUP, "retained mode cannot follow the objects of %s",
                     survival->first_unfollowable.message);
}

int recording_new(struct recording **result, struct target *target, const struct recording_options *options,
                  const struct recording_source *source, struct error *error)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    int code = selection_init(&recording->selection, target, source, error);
    code = code < 0 ? code : engine_prepare(source->engine, options->mode, error);
    if (code < 0) {
        selection_free(&recording->selection);
        free(recording);
        return code;
    }
    /* Scrambled, and not counted, so that ids tell nothing of other users' recordings. */
    uint64_t number = hash_word((uintptr_t)recording, monotonic_ns());
    snprintf(recording->id, sizeof recording->id, "r-%016" PRIx64, number);
    pthread_mutex_init(&recording->stop_lock, NULL);
    pthread_mutex_init(&recording->profile_lock, NULL);
    pthread_mutex_init(&recording->lock, NULL);
    recording->source = source;
    recording->references = 1;
    recording->bytes =
        (struct charge){account_of(source->accounts, recording_uid(recording)), RESOURCE_RECORDED_BYTES, 0};
    recording->gatherer = new_gatherer(options);
    recording->survivors.survival = &recording->progress.survival;
    recording->progress.options = *options;
    recording->progress.is_launched = recording->selection.target.kind == TARGET_LAUNCHED;
    recording->sink = (struct sink){.mode = options->mode,
                                    .rate_hz = options->rate_hz,
                                    .viewer = recording_uid(recording),
                                    .takes_stack_serials = true,
                                    .details = options->details,
                                    .wants = wants,
                                    .on_vm = on_vm,
                                    .on_sample = on_sample,
                                    .on_fate = on_fate,
                                    .on_unfollowable = on_unfollowable};
    /* Scrapers never stop recording, and their format has no time axis. */
    recording->sink.on_counters = options->without_sources ? NULL : on_counters;
    recording->sink.counters_interval_ns = options->in_slices ? SLICE_COUNTERS_INTERVAL_NS : COUNTERS_INTERVAL_NS;
    recording->sink.on_process_reading = options->every_process ? on_process_reading : NULL;
    engine_add_sink(source->engine, &recording->sink);
    pthread_mutex_lock(&recording->lock);
    recording->progress.started_ns = steady_ns();
    code = check_followable(recording, error);
    pthread_mutex_unlock(&recording->lock);
    if (code < 0)
        recording_unref(recording);
    else
        *result = recording;
    return code;
}

struct recording *recording_ref(struct recording *recording)
{
    recording->references++;
    return recording;
}

void recording_unref(struct recording *recording)
{
    if (!recording || --recording->references > 0)
        return;
    recording_stop(recording, STOP_REQUEST);
    if (recording->gatherer)
        gatherer_free(recording->gatherer);
    survivors_clear(&recording->survivors);
    counter_log_clear(&recording->counters);
    profile_free(recording->profile);
    selection_free(&recording->selection);
    ARRAY_FREE(&recording->progress.vms);
    charge_set(&recording->bytes, 0);
    free(recording);
}

const char *recording_id(const struct recording *recording)
{
    return recording->id;
}

const struct target *recording_target(const struct recording *recording)
{
    return &recording->selection.target;
}

uint32_t recording_uid(const struct recording *recording)
{
    return recording->selection.target.caller.uid;
}

/* Call it with the lock. */
static uint64_t time_used(const struct recording *recording)
{
    uint64_t started_ns = recording->progress.started_ns;
    uint64_t elapsed = later_of(recording->progress.full_ns ?: steady_ns(), started_ns) - started_ns;
    uint64_t duration = recording->progress.options.duration_ns;
    return duration && elapsed > duration ? duration : elapsed;
}

bool recording_is_stopped(struct recording *recording)
{
    pthread_mutex_lock(&recording->lock);
    bool stopped = recording->progress.stop_reason != NOT_STOPPED;
    pthread_mutex_unlock(&recording->lock);
    return stopped;
}

static bool target_has_ended(struct recording *recording)
{
    pthread_mutex_lock(&recording->lock);
    bool has_ended = selection_is_closed(&recording->selection);
    for (size_t i = 0; has_ended && i < recording->progress.vms.count; i++)
        has_ended = recording->progress.vms.items[i].ended_ns != 0;
    pthread_mutex_unlock(&recording->lock);
    return has_ended;
}

void recording_stop(struct recording *recording, enum stop_reason reason)
{
    pthread_mutex_lock(&recording->stop_lock);
    if (!recording_is_stopped(recording)) {
        /* Leaving the engine takes a while, in which nothing is sampled. */
        pthread_mutex_lock(&recording->lock);
        uint64_t elapsed_ns = time_used(recording);
        pthread_mutex_unlock(&recording->lock);
        engine_remove_sink(recording->source->engine, &recording->sink);
        bool has_ended = target_has_ended(recording);
        pthread_mutex_lock(&recording->lock);
        recording->progress.elapsed_ns = elapsed_ns;
        recording->progress.target_ended = has_ended;
        recording->progress.stop_reason = reason;
        pthread_mutex_unlock(&recording->lock);
    }
    pthread_mutex_unlock(&recording->stop_lock);
}

bool recording_advance(struct recording *recording)
{
    if (recording_is_stopped(recording))
        return false;
    const struct recording_options *options = &recording->progress.options;
    pthread_mutex_lock(&recording->lock);
    bool is_full = !has_room(recording);
    uint64_t elapsed = time_used(recording);
    pthread_mutex_unlock(&recording->lock);
    if (options->duration_ns && elapsed >= options->duration_ns) {
        recording_stop(recording, STOP_DURATION);
    } else if (is_full || (!options->in_slices && elapsed >= LIMIT_RECORDING_SECONDS * NS_PER_S)) {
        recording_stop(recording, STOP_LIMIT);
    } else if (target_has_ended(recording)) {
        /* A VM that the target started just before it ended may not be known yet. */
        engine_sync(recording->source->engine, recording_uid(recording));
        if (target_has_ended(recording))
            recording_stop(recording, STOP_TARGET_ENDED);
    }
    return !recording_is_stopped(recording);
}

void recording_progress(struct recording *recording, struct recording_progress *progress)
{
    pthread_mutex_lock(&recording->lock);
    *progress = recording->progress;
    progress->vms.items = NULL;
    if (progress->vms.count)
        progress->vms.items = xmemdup(recording->progress.vms.items, progress->vms.count * sizeof(struct vm_info));
    progress->vms.capacity = progress->vms.count;
    if (progress->stop_reason == NOT_STOPPED)
        progress->elapsed_ns = time_used(recording);
    if (progress->options.mode == PROFILE_RETAINED)
        progress->total = survival_alive_bytes(&progress->survival);
    pthread_mutex_unlock(&recording->lock);
}

/* All of a recording is dated by its start, so that it has no gap where the clock was set or the host slept. */
static void date_profile(struct profile *profile)
{
    AUTO_FREE struct clock_map *map = xcalloc(1, sizeof *map);
    clock_map_begin_era(map, 0, (struct era){.offset_ns = clock_offset_at(profile->start_ns)});
    clock_map_date_profile(map, profile);
}

static bool has_nameless_namesakes(const struct profile *profile)
{
    ARRAY_FOREACH (track, &profile->tracks) {
        if (track->namesake && !track->process_id && !(track->process_name && *track->process_name))
            return true;
    }
    return false;
}

/* Once the recording has stopped, nothing changes its progress or uses its gatherer. */
static struct profile *finish_profile(struct recording *recording)
{
    const struct recording_source *source = recording->source;
    survivors_move(&recording->survivors, recording->gatherer);
    struct profile *profile = gatherer_finish(recording->gatherer);
    recording->gatherer = NULL;
    pthread_mutex_lock(&recording->lock);
    counter_log_move(&recording->counters, profile);
    pthread_mutex_unlock(&recording->lock);
    AUTO_NOTES note_list notes = notes_of_recording(&recording->progress, &recording->selection.target.caller, 0);
    ARRAY_FOREACH (note, &notes)
        profile_add_note(profile, "%s", *note);
    if (has_nameless_namesakes(profile))
        profile_add_note(profile, "Processes with no name and no identity hash share the root of their priority. The "
                                  "blocks that they were forked with, just under it, set them apart.");
    profile->host = profile_text(profile, source->host);
    profile->start_ns = recording->progress.started_ns;
    profile->end_ns = profile->start_ns + recording->progress.elapsed_ns;
    date_profile(profile);
    if (recording->progress.vms.count == 0)
        labels_add_to_profile(source->labels, "", profile);
    ARRAY_FOREACH (vm, &recording->progress.vms)
        labels_add_to_profile(source->labels, vm->labels, profile);
    charge_set(&recording->bytes, sizeof *recording + profile_bytes(profile) + ARRAY_BYTES(&recording->progress.vms));
    return profile;
}

const struct profile *recording_profile(struct recording *recording)
{
    if (!recording_is_stopped(recording))
        return NULL;
    pthread_mutex_lock(&recording->profile_lock);
    if (!recording->profile)
        recording->profile = finish_profile(recording);
    pthread_mutex_unlock(&recording->profile_lock);
    return recording->profile;
}

struct recording_slice recording_take_slice(struct recording *recording)
{
    engine_sync(recording->source->engine, recording_uid(recording));
    struct gatherer *next = new_gatherer(&recording->progress.options);
    pthread_mutex_lock(&recording->lock);
    struct gatherer *full = recording->gatherer;
    size_t bytes = gatherer_bytes(full);
    struct recording_slice slice = {.bytes = {recording->bytes.account, RESOURCE_RECORDED_BYTES, 0}};
    recording->gatherer = next;
    charge_growth(recording);
    charge_set(&slice.bytes, bytes);
    pthread_mutex_unlock(&recording->lock);
    slice.profile = gatherer_finish_unplaced(full, &slice.sources);
    return slice;
}

void recording_free_slice(struct recording_slice *slice)
{
    for (size_t id = 0; slice->sources && id < slice->profile->frames.count; id++)
        method_source_release(slice->sources[id]);
    free(slice->sources);
    profile_free(slice->profile);
    /* The C library would keep this memory for the loop's thread, while the reader's thread takes as much again. */
    if (slice->bytes.amount > LARGE_SLICE_BYTES)
        malloc_trim(0);
    charge_set(&slice->bytes, 0);
}
