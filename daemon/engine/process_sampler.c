/* Samples the Smalltalk Processes that do not run, on a thread for each VM of which a sink wants them.
 *
 * Time is cut into periods, and one reading at a random moment stands for each. So a workload cannot keep step with the
 * readings. A period's length is settled before its reading, so a state that is slow to read weighs no more for it. */
#include "daemon/engine/inspection.h"
#include "daemon/engine/internal.h"
#include "daemon/engine/process_samples.h"

#include <errno.h>
#include <stdio.h>
#include <sys/eventfd.h>

enum {
    VM_PARTS = 20,  /* 5% of a core */
    HOST_PARTS = 4, /* 25% for all VMs together */
    PERIODS_TO_REPAY = 8,
    WALKS_IN_A_PERIOD = 4,
    AWAIT_PAUSE_US = 500,
};

#define SHORTEST_PERIOD_NS (NS_PER_S / PROCESS_READING_RATE_HZ)
#define SAVINGS_NS (10 * NS_PER_S) /* so that the walk of a small heap after a full collection lowers no rate */
#define LATE_NS (5 * NS_PER_MS)
#define FIRST_WALK_LIMIT_NS (20 * NS_PER_S)
#define COLLECTION_LIMIT_NS (10 * NS_PER_S)
#define FIRST_READING_LIMIT_NS NS_PER_S
#define AWAIT_LIMIT_NS (3 * NS_PER_S)
#define FIRST_IMAGE_PAUSE_NS (2 * NS_PER_MS)

struct process_sampler {
    struct engine *engine;
    struct vm *vm; /* which is not finished before the thread ends */
    int stop_fd;

    /* Under the engine's lock. */
    pthread_cond_t changed;
    bool is_stopping, is_preparing;
    uint64_t flush_ns; /* until when a sink that leaves awaits its samples, or 0 */

    /* The thread's own. */
    char vm_id[VM_ID_SIZE], thread_name[THREAD_NAME_SIZE];
    struct inspection inspection;
    struct error failure; /* why there are no `processes` */
    struct cog_process_finder *finder;
    struct cog_processes *processes;
    struct process_samples samples;
    uint64_t start_ns, end_ns;      /* of the period */
    uint64_t debt_ns, cpu_clock_ns; /* the time that must pass to pay for the CPU time used until then */
    uint64_t walk_costs_ns[2];      /* of the stacks in the last two readings */
    bool is_late;                   /* collections held the last reading up */
};

/* Returns early for a sink that leaves, unless `is_idle`. False if the sampler is to stop. */
static bool sleep_until(struct process_sampler *sampler, uint64_t time_ns, bool is_idle)
{
    struct timespec time = timespec_of(time_ns);
    pthread_mutex_lock(&sampler->engine->lock);
    do {
        if (is_idle) {
            sampler->is_preparing = false;
            sampler->flush_ns = 0;
        }
    } while (!sampler->is_stopping && !sampler->flush_ns &&
             pthread_cond_clockwait(&sampler->changed, &sampler->engine->lock, CLOCK_MONOTONIC, &time) == 0);
    bool goes_on = !sampler->is_stopping;
    pthread_mutex_unlock(&sampler->engine->lock);
    return goes_on;
}

/* A VM has no Processes until it has loaded its image. */
static int open_heap(struct process_sampler *sampler)
{
    for (uint64_t pause_ns = FIRST_IMAGE_PAUSE_NS;; pause_ns += pause_ns < NS_PER_S ? pause_ns / 8 : 0) {
        int status = inspection_open_heap(&sampler->inspection, sampler->engine, sampler->vm_id, &sampler->failure);
        if (status != -EBUSY)
            return status;
        inspection_close(&sampler->inspection);
        if (!sleep_until(sampler, monotonic_ns() + pause_ns, true))
            return -ESRCH;
    }
}

/* The lock is taken for one Process at a time, so that samples are drained in between. */
static void deliver_sample(void *context, struct sample *sample)
{
    struct process_sampler *sampler = context;
    struct vm *vm = sampler->vm;
    pthread_mutex_lock(&sampler->engine->lock);
    sample->vm = &vm->info;
    sample->time_ns = sampler->start_ns + sampler->engine->unix_offset_ns;
    sample->cpu = PROFILE_NO_CPU;
    sample->track.vm_id = vm->info.id;
    sample->track.image = vm->info.image;
    sample->track.pid = vm->info.pid;
    sample->track.tid = vm->slot->smalltalk_tid ?: vm->info.pid;
    sample->track.thread_name = sampler->thread_name;
    sinks_deliver_process(vm, sample, sampler->start_ns, sampler->end_ns - sampler->start_ns);
    pthread_mutex_unlock(&sampler->engine->lock);
}

static void allow(struct process_sampler *sampler, uint64_t deadline_ns)
{
    inspection_allow(&sampler->inspection,
                     &(struct patience){.deadline_ns = deadline_ns, .stop_fd = &sampler->stop_fd});
    inspection_check_frozen(&sampler->inspection);
}

/* False if the VM has ended. */
static bool read_processes(struct process_sampler *sampler, uint64_t limit_ns)
{
    uint64_t start_ns = monotonic_ns();
    allow(sampler, start_ns + limit_ns);
    struct cog_reader *reader = &sampler->inspection.reader;
    struct cog_epoch before = cog_epoch_read(&reader->vm);
    process_samples_begin(&sampler->samples, sampler->processes);
    /* Ahead of the reading, which would do it too, so that the cost below is that of the stacks alone. */
    cog_process_finder_update(sampler->finder, reader, COG_WITH_EDEN);

    uint64_t cpu_clock_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    cog_processes_read(sampler->processes);
    sampler->walk_costs_ns[1] = sampler->walk_costs_ns[0];
    sampler->walk_costs_ns[0] = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_clock_ns;
    struct cog_epoch after = cog_epoch_read(&reader->vm);
    sampler->is_late = monotonic_ns() > start_ns + LATE_NS && !cog_epoch_keeps_objects(&before, &after);
    return inspection_check_alive(&sampler->inspection, NULL) == 0;
}

/* The first walk of the heap costs what one dump does, and is outside the budget. */
static bool find_processes(struct process_sampler *sampler)
{
    struct inspection *inspection = &sampler->inspection;
    sampler->finder = cog_process_finder_new();
    sampler->processes = cog_processes_new(&inspection->reader, sampler->finder, &inspection->target);
    allow(sampler, sampler->start_ns + FIRST_WALK_LIMIT_NS);
    cog_process_finder_update(sampler->finder, &inspection->reader, COG_WITH_EDEN);
    if (!read_processes(sampler, FIRST_READING_LIMIT_NS))
        return false;
    sampler->walk_costs_ns[1] = sampler->walk_costs_ns[0];
    /* Nobody knows which Processes there were meanwhile. */
    sampler->end_ns = monotonic_ns();
    process_samples_emit(&sampler->samples, NULL, false, deliver_sample, sampler);
    /* This reading stands for no time. It tells whose time is lost if the next one fails. */
    sampler->start_ns = sampler->end_ns;
    process_samples_emit(&sampler->samples, sampler->processes, false, deliver_sample, sampler);
    return true;
}

static bool prepare(struct process_sampler *sampler)
{
    int status = open_heap(sampler);
    if (status == -ESRCH)
        return false;
    sampler->start_ns = monotonic_ns();
    const struct inspection *inspection = &sampler->inspection;
    task_read_thread_name(inspection->process, inspection->smalltalk_tid ?: inspection->info.pid, sampler->thread_name,
                          THREAD_NAME_SIZE);
    if (status == 0 && !find_processes(sampler))
        return false;
    sampler->cpu_clock_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_lock(&sampler->engine->lock);
    sampler->is_preparing = false;
    pthread_mutex_unlock(&sampler->engine->lock);
    return true;
}

/* A reading may take one period, so that has to grow with the stacks even while there are savings. */
static uint64_t next_period(struct process_sampler *sampler)
{
    uint64_t parts = later_of(VM_PARTS, (uint64_t)HOST_PARTS * sampler->engine->process_sampler_count);
    uint64_t cpu_clock_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    sampler->debt_ns += (cpu_clock_ns - sampler->cpu_clock_ns) * parts;
    sampler->cpu_clock_ns = cpu_clock_ns;
    uint64_t overdrawn_ns = sampler->debt_ns > SAVINGS_NS ? sampler->debt_ns - SAVINGS_NS : 0;
    const uint64_t *costs_ns = sampler->walk_costs_ns;
    uint64_t needed_ns = WALKS_IN_A_PERIOD * (costs_ns[0] < costs_ns[1] ? costs_ns[0] : costs_ns[1]);
    return later_of(later_of(SHORTEST_PERIOD_NS, needed_ns), overdrawn_ns / PERIODS_TO_REPAY);
}

static void finish_period(struct process_sampler *sampler, const struct cog_processes *read, uint64_t period_ns)
{
    process_samples_emit(&sampler->samples, read, sampler->is_late, deliver_sample, sampler);
    struct process_reading reading = {
        .period_ns = period_ns,
        .is_past_limit = read && read->is_past_limit,
        .failure = sampler->processes ? NULL : sampler->failure.message,
    };
    uint64_t length_ns = sampler->end_ns - sampler->start_ns;
    sampler->debt_ns -= length_ns < sampler->debt_ns ? length_ns : sampler->debt_ns;
    sampler->start_ns = sampler->end_ns;

    pthread_mutex_lock(&sampler->engine->lock);
    ARRAY_FOREACH (subscription, &sampler->vm->subscriptions) {
        if (subscription->sink->on_process_reading)
            subscription->sink->on_process_reading(subscription->sink, &reading);
    }
    if (sampler->flush_ns <= sampler->end_ns)
        sampler->flush_ns = 0;
    pthread_mutex_unlock(&sampler->engine->lock);
}

/* No Process changes in a full collection, so a reading after it stands for that time too. Returns when it was
 * last seen to run, or 0. */
static uint64_t await_collection(struct process_sampler *sampler)
{
    allow(sampler, monotonic_ns() + COLLECTION_LIMIT_NS);
    uint64_t seen_ns = 0;
    for (struct cog_reader *reader = &sampler->inspection.reader; !reader->is_frozen;) {
        uint64_t now_ns = monotonic_ns();
        struct cog_epoch epoch = cog_epoch_read(&reader->vm);
        if (epoch.gc_mode != GC_MODE_FULL)
            break;
        seen_ns = now_ns;
        if (!reader->may_go_on(reader, true))
            break;
    }
    return seen_ns;
}

/* A reading that is a period late says nothing of its own period. Returns whether to go on. */
static bool sample_period(struct process_sampler *sampler)
{
    uint64_t period_ns = next_period(sampler), end_ns = sampler->start_ns + period_ns;
    uint64_t due_ns = sampler->start_ns + hash_word(0, sampler->start_ns) % period_ns;
    if (!sleep_until(sampler, due_ns, false))
        return false;
    uint64_t now_ns = monotonic_ns();
    if (now_ns > due_ns + period_ns) {
        sampler->end_ns = now_ns;
        finish_period(sampler, NULL, period_ns);
        return true;
    }
    if (sampler->processes) {
        end_ns = later_of(end_ns, await_collection(sampler));
        if (!read_processes(sampler, period_ns))
            return false;
    }
    bool goes_on = sleep_until(sampler, end_ns, false);
    now_ns = monotonic_ns();
    sampler->end_ns = now_ns < end_ns ? now_ns : end_ns;
    finish_period(sampler, sampler->processes, period_ns);
    return goes_on;
}

static void free_sampler(struct process_sampler *sampler)
{
    process_samples_clear(&sampler->samples);
    cog_processes_free(sampler->processes);
    cog_process_finder_free(sampler->finder);
    close_at_scope_end(&sampler->stop_fd);
    free(sampler);
}

static void *run(void *context)
{
    struct process_sampler *sampler = context;
    struct engine *engine = sampler->engine;
    struct vm *vm = sampler->vm;
    pthread_setname_np(pthread_self(), "st-spy-procs");
    for (bool goes_on = prepare(sampler); goes_on;)
        goes_on = sample_period(sampler);
    /* The engine may not have noticed the VM's end yet. */
    while (sleep_until(sampler, monotonic_ns() + NS_PER_S, true))
        continue;
    inspection_close(&sampler->inspection);
    free_sampler(sampler);

    pthread_mutex_lock(&engine->lock);
    vm->process_threads--;
    engine->process_sampler_count--;
    loop_wake(engine);
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

static void start(struct engine *engine, struct vm *vm)
{
    struct process_sampler *sampler = xcalloc(1, sizeof *sampler);
    sampler->engine = engine;
    sampler->vm = vm;
    sampler->is_preparing = true;
    sampler->stop_fd = eventfd(0, EFD_CLOEXEC);
    pthread_cond_init(&sampler->changed, NULL);
    memcpy(sampler->vm_id, vm->info.id, sizeof sampler->vm_id);
    pthread_t thread;
    if (sampler->stop_fd < 0 || pthread_create(&thread, NULL, run, sampler) != 0) {
        log_warning("cannot start a thread, so the waiting Processes of pid %u are not recorded", vm->info.pid);
        free_sampler(sampler);
        return;
    }
    pthread_detach(thread);
    vm->process_sampler = sampler;
    vm->process_threads++;
    engine->process_sampler_count++;
}

void process_sampler_follow(struct engine *engine, struct vm *vm, bool is_wanted)
{
    struct process_sampler *sampler = vm->process_sampler;
    if (is_wanted && !sampler && vm->info.status == VM_SAMPLED) {
        start(engine, vm);
    } else if (!is_wanted && sampler) {
        vm->process_sampler = NULL;
        sampler->is_stopping = true;
        eventfd_write(sampler->stop_fd, 1);
        pthread_cond_signal(&sampler->changed);
    }
}

static struct process_sampler *sampler_for(const struct vm *vm, const struct sink *sink)
{
    ARRAY_FOREACH (subscription, &vm->subscriptions) {
        if (subscription->sink == sink && sink->on_process_reading)
            return vm->process_sampler;
    }
    return NULL;
}

void process_samplers_await(struct engine *engine, const struct sink *sink)
{
    for (uint64_t deadline_ns = monotonic_ns() + AWAIT_LIMIT_NS; monotonic_ns() < deadline_ns;) {
        bool is_behind = false;
        ARRAY_FOREACH (vm, &engine->vms) {
            const struct process_sampler *sampler = sampler_for(*vm, sink);
            is_behind |= sampler && (sampler->is_preparing || sampler->flush_ns);
        }
        if (!is_behind)
            return;
        pthread_mutex_unlock(&engine->lock);
        usleep(AWAIT_PAUSE_US);
        pthread_mutex_lock(&engine->lock);
    }
}

void process_samplers_flush(struct engine *engine, const struct sink *sink)
{
    ARRAY_FOREACH (vm, &engine->vms) {
        struct process_sampler *sampler = sampler_for(*vm, sink);
        if (sampler) {
            sampler->flush_ns = monotonic_ns();
            pthread_cond_signal(&sampler->changed);
        }
    }
    process_samplers_await(engine, sink);
}
