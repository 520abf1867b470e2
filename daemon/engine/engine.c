#include "daemon/engine/internal.h"

#include "daemon/sample/kernel_check.h"

#include <errno.h>
#include <malloc.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

_Static_assert((int)LIMIT_VMS == (int)MAX_VMS, "the stated limit is the kernel side's");
_Static_assert((int)ENGINE_MAX_REASONS > (int)INCOMPLETE_REASON_COUNT, "the status has room for each reason");

#define SYNC_LIMIT_NS (3 * NS_PER_S)
#define START_LIMIT_NS (30 * NS_PER_S)
#define SYNC_PAUSE_US 1000

static int build(struct engine *engine, const struct engine_options *options, struct error *error)
{
    struct sampler_handlers handlers = {pipeline_on_record, loop_on_doorbell, engine};
    int status = kernel_check(options->allow_unsafe_kernel, error);
    status = status < 0 ? status : spawner_new(&engine->spawner, error);
    status = status < 0 ? status : sampler_new(&engine->sampler, &handlers, error);
    status = status < 0 ? status : code_feed_new(&engine->feed, error);
    if (status < 0)
        return status;
    engine->executables = executables_new(engine->sampler, !options->no_uprobes);
    engine->catalog = catalog_new(engine->spawner);
    engine->jobs = jobs_new(engine);
    engine->finder = function_finder_new();
    engine->kernel_names = kernel_names_new(sampler_name_kernel_address, engine->sampler);

    engine->epoll = epoll_create1(EPOLL_CLOEXEC);
    engine->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int sources[] = {sampler_fd(engine->sampler), code_feed_fd(engine->feed), function_finder_fd(engine->finder)};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (engine->wakeup < 0 ||
            epoll_ctl(engine->epoll, EPOLL_CTL_ADD, sources[i], &(struct epoll_event){.events = EPOLLIN}) != 0)
            return error_set(error, -errno, "cannot set up the engine's event loop: %m");
    }
    return 0;
}

int engine_new(struct engine **engine, const struct engine_options *options, struct error *error)
{
    struct engine *made = xcalloc(1, sizeof *made);
    pthread_mutex_init(&made->lock, NULL);
    made->epoll = made->wakeup = -1;
    int status = build(made, options, error);
    if (status < 0) {
        engine_free(made);
        return status;
    }
    /* libbpf has read the kernel's BTF, several MiB, and is done with it. */
    malloc_trim(0);
    *engine = made;
    return 0;
}

static bool is_behind(struct engine *engine, uint64_t time_ns, uint64_t jobs_ns)
{
    bool is_behind = jobs_pending(engine->jobs, discovery_examine_job, jobs_ns) ||
                     jobs_pending(engine->jobs, discovery_read_image_job, jobs_ns) ||
                     jobs_pending(engine->jobs, waits_find_job, jobs_ns);
    ARRAY_FOREACH (vm, &engine->vms)
        is_behind |= pipeline_has_older(*vm, time_ns);
    return is_behind;
}

/* With the lock held. It is let go while waiting. */
static void catch_up(struct engine *engine, uint64_t limit_ns)
{
    uint64_t start_ns = monotonic_ns();
    /* The second round is for what the first round's jobs led to: a VM that was found has its image read. */
    for (int round = 0; round < 2; round++) {
        loop_step(engine);
        uint64_t jobs_ns = monotonic_ns();
        while (is_behind(engine, start_ns, jobs_ns) && monotonic_ns() < start_ns + limit_ns) {
            pthread_mutex_unlock(&engine->lock);
            jobs_check(engine->jobs);
            usleep(SYNC_PAUSE_US);
            pthread_mutex_lock(&engine->lock);
            loop_step(engine);
        }
    }
    /* This thread may have taken a doorbell that the engine's own would have followed up. */
    if (engine->doorbell_ns >= start_ns)
        loop_wake(engine);
}

int engine_start(struct engine *engine, struct error *error)
{
    int failure = pthread_create(&engine->thread, NULL, loop_run, engine);
    if (failure)
        return error_set(error, -failure, "cannot start the engine's thread: %s", strerror(failure));
    pthread_mutex_lock(&engine->lock);
    engine->has_thread = true;
    discovery_sweep(engine);
    catch_up(engine, START_LIMIT_NS);
    pthread_mutex_unlock(&engine->lock);
    return 0;
}

/* False if one is stuck on a VM's memory. */
static bool await_watchers(struct engine *engine)
{
    for (uint64_t deadline_ns = monotonic_ns() + SYNC_LIMIT_NS; monotonic_ns() < deadline_ns; usleep(SYNC_PAUSE_US)) {
        bool any_runs = false;
        pthread_mutex_lock(&engine->lock);
        ARRAY_FOREACH (vm, &engine->vms)
            any_runs |= (*vm)->has_watcher || (*vm)->process_threads;
        pthread_mutex_unlock(&engine->lock);
        if (!any_runs)
            return true;
    }
    return false;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    if (engine->has_thread) {
        pthread_mutex_lock(&engine->lock);
        engine->is_stopping = true;
        pthread_mutex_unlock(&engine->lock);
        loop_wake(engine);
        pthread_join(engine->thread, NULL);
    }
    if (!await_watchers(engine) || !jobs_free(engine->jobs))
        return;
    while (engine->vms.count) {
        vm_stop(engine, engine->vms.items[0]);
        vm_finish(engine, engine->vms.items[0]);
    }
    MAP_FOREACH (tally, &engine->tallies)
        free(tally->pointer);
    map_free(&engine->tallies);
    map_free(&engine->vm_by_pid);
    map_free(&engine->verdicts);
    map_free(&engine->counters.readers);
    ARRAY_FREE(&engine->vms);
    ARRAY_FREE(&engine->sinks);
    ARRAY_FREE(&engine->unexamined);
    kernel_names_free(engine->kernel_names);
    function_finder_free(engine->finder);
    executables_free(engine->executables);
    catalog_free(engine->catalog);
    code_feed_free(engine->feed);
    sampler_free(engine->sampler);
    spawner_free(engine->spawner);
    close_at_scope_end(&engine->epoll);
    close_at_scope_end(&engine->wakeup);
    free(engine);
}

int engine_prepare(struct engine *engine, enum profile_mode mode, struct error *error)
{
    if (mode == PROFILE_ALLOC)
        return allocations_prepare(engine, error);
    return mode == PROFILE_CPU ? 0 : sampler_load_extra(engine->sampler, SAMPLER_WAITS, error);
}

/* Every program's switches pay for the tracepoint, so it is attached only while a sink needs it. */
static void follow_switches(struct engine *engine)
{
    bool is_wanted = false;
    ARRAY_FOREACH (sink, &engine->sinks)
        is_wanted |= (*sink)->mode == PROFILE_WALL && (*sink)->on_sample;
    int status = sampler_follow_switches(engine->sampler, is_wanted);
    if (status < 0)
        log_warning("cannot attach to the scheduler's tracepoint, so waits are not recorded: %s", strerror(-status));
}

void engine_add_sink(struct engine *engine, struct sink *sink)
{
    pthread_mutex_lock(&engine->lock);
    /* Losses carry no time, so those until now go to the sinks that were there. */
    ARRAY_FOREACH (vm, &engine->vms)
        pipeline_resume(engine, *vm);
    ARRAY_PUSH(&engine->sinks, sink);
    follow_switches(engine);
    ARRAY_FOREACH (vm, &engine->vms)
        sinks_offer(engine, *vm);
    if (sink->mode != PROFILE_CPU)
        catch_up(engine, SYNC_LIMIT_NS);
    process_samplers_await(engine, sink);
    counters_read_for(engine, sink);
    pthread_mutex_unlock(&engine->lock);
}

void engine_remove_sink(struct engine *engine, struct sink *sink)
{
    pthread_mutex_lock(&engine->lock);
    for (size_t i = engine->sinks.count; i-- > 0;) {
        if (engine->sinks.items[i] == sink)
            ARRAY_REMOVE(&engine->sinks, i);
    }
    counters_read_for(engine, sink);
    ARRAY_FOREACH (vm, &engine->vms)
        sinks_close(*vm, sink);
    process_samplers_flush(engine, sink);
    catch_up(engine, SYNC_LIMIT_NS);
    ARRAY_FOREACH (vm, &engine->vms)
        sinks_withdraw(engine, *vm, sink);
    follow_switches(engine);
    pthread_mutex_unlock(&engine->lock);
}

void engine_sync(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    catch_up(engine, SYNC_LIMIT_NS);
    pthread_mutex_unlock(&engine->lock);
}

struct vm_info *engine_list(struct engine *engine, size_t *count)
{
    pthread_mutex_lock(&engine->lock);
    struct vm_info *list = xcalloc(engine->vms.count, sizeof *list);
    *count = 0;
    ARRAY_FOREACH (vm, &engine->vms) {
        if (!(*vm)->is_ending)
            list[(*count)++] = (*vm)->info;
    }
    pthread_mutex_unlock(&engine->lock);
    return list;
}

enum lost_reason {
    LOST_IN_FULL_RING,
    LOST_TO_SLOW_WALK,
};

static void add_tally(struct engine_status *status, const struct tally *tally)
{
    status->counts.taken += tally->counts.taken;
    status->counts.lost += tally->counts.lost;
    status->counts.incomplete += tally->counts.incomplete;
    status->counts.truncated += tally->counts.truncated;
    status->lost_reasons[LOST_IN_FULL_RING].count += tally->counts.lost - tally->skipped_ticks;
    status->lost_reasons[LOST_TO_SLOW_WALK].count += tally->skipped_ticks;
    for (int reason = COG_END_FIRST_INCOMPLETE; reason < INCOMPLETE_REASON_COUNT; reason++)
        status->incomplete_reasons[reason - COG_END_FIRST_INCOMPLETE].count += tally->incomplete[reason];
}

void engine_status(struct engine *engine, uint32_t uid, struct engine_status *status)
{
    *status = (struct engine_status){.uses_uprobes = executables_use_uprobes(engine->executables)};
    for (int reason = COG_END_FIRST_INCOMPLETE; reason < INCOMPLETE_REASON_COUNT; reason++)
        status->incomplete_reasons[reason - COG_END_FIRST_INCOMPLETE].name = incomplete_reason_name(reason);
    status->lost_reasons[LOST_IN_FULL_RING].name = "ring buffer full";
    status->lost_reasons[LOST_TO_SLOW_WALK].name = "rate too high for the depth";
    if (uid == ALL_USERS)
        sampler_run_time(engine->sampler, &status->bpf_runs, &status->bpf_run_time_ns);

    pthread_mutex_lock(&engine->lock);
    ARRAY_FOREACH (vm, &engine->vms)
        status->vm_count += !(*vm)->is_ending && (uid == ALL_USERS || (*vm)->info.uid == uid);
    MAP_FOREACH (tally, &engine->tallies) {
        if (uid == ALL_USERS || tally->key == uid)
            add_tally(status, tally->pointer);
    }
    pthread_mutex_unlock(&engine->lock);
}
