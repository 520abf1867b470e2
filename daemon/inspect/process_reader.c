/* Samples the Smalltalk Processes that do not run, as the follower of each VM of which a sink wants them.
 *
 * Time is cut into periods, and one reading at a random moment stands for each. So a workload cannot keep step with the
 * readings. A period's length is settled before its reading, so a state that is slow to read weighs no more for it. */
#include "daemon/inspect/inspection.h"
#include "daemon/inspect/inspectors.h"
#include "daemon/inspect/process_samples.h"
#include "daemon/inspect/read_frames.h"

#include <errno.h>

enum {
    VM_PARTS = 20,  /* 5% of a core */
    HOST_PARTS = 4, /* 25% for all VMs together */
    PERIODS_TO_REPAY = 8,
    WALKS_IN_A_PERIOD = 4,
};

#define SHORTEST_PERIOD_NS (NS_PER_S / PROCESS_READING_RATE_HZ)
#define SAVINGS_NS (10 * NS_PER_S) /* so that the walk of a small heap after a full collection lowers no rate */
#define LATE_NS (5 * NS_PER_MS)
#define FIRST_WALK_LIMIT_NS (20 * NS_PER_S)
#define COLLECTION_LIMIT_NS (10 * NS_PER_S)
#define FIRST_READING_LIMIT_NS (2 * NS_PER_S)
/* A reading that can never succeed must not grow with its period, or no period would pay for it. */
#define READING_LIMIT_NS (4 * NS_PER_S)
#define FIRST_IMAGE_PAUSE_NS (2 * NS_PER_MS)

struct process_reader {
    struct follower *follower;
    char thread_name[THREAD_NAME_SIZE];
    struct inspection inspection;
    struct error failure; /* why there are no `processes` */
    struct cog_process_finder *finder;
    struct cog_processes *processes;
    struct process_samples samples;
    uint64_t start_ns, end_ns;      /* of the period */
    uint64_t debt_ns, cpu_clock_ns; /* the time that must pass to pay for the CPU time used until then */
    uint64_t walk_costs_ns[2];      /* of the stacks in the last two readings */
    uint64_t stretch_ns;            /* the period that readings need, where they have run out of time */
    uint32_t sharers;               /* of the host's budget */
    enum frame_detail details;      /* that any sink wanted at the last delivery */
    bool is_late;                   /* collections held the last reading up */
};

/* A VM has no Processes until it has loaded its image. */
static int open_heap(struct process_reader *own)
{
    struct asker asker = {ALL_USERS, own->follower->payer};
    for (uint64_t pause_ns = FIRST_IMAGE_PAUSE_NS;; pause_ns += pause_ns < NS_PER_S ? pause_ns / 8 : 0) {
        int status =
            inspection_open_heap(&own->inspection, own->follower->engine, asker, own->follower->vm->id, &own->failure);
        if (status != -EBUSY && status != -ETIMEDOUT)
            return status;
        inspection_close(&own->inspection);
        if (!follower_sleep_until(own->follower, monotonic_ns() + pause_ns, true))
            return -ESRCH;
    }
}

static struct sample sample_at(void *samples, size_t index)
{
    return process_samples_at(samples, index);
}

static uint64_t budget_parts(const struct process_reader *own)
{
    return later_of(VM_PARTS, (uint64_t)HOST_PARTS * own->sharers);
}

/* For the time from `start_ns` to `end_ns`. */
static void deliver(struct process_reader *own, const struct cog_processes *read, bool is_late,
                    struct process_reading *reading)
{
    process_samples_plan(&own->samples, read, is_late);
    if (reading) {
        reading->processes = own->samples.process_count;
        reading->left_out = own->samples.left_out;
        reading->maybe_left_out = read ? read->last.left_out.maybe_alive : 0;
        reading->may_lack_more = !own->samples.has_whole_count;
    }
    struct process_delivery delivery = {.count = process_samples_count(&own->samples),
                                        .sample_at = sample_at,
                                        .context = &own->samples,
                                        .thread_name = own->thread_name,
                                        .start_ns = own->start_ns,
                                        .end_ns = own->end_ns,
                                        .reading = reading};
    engine_deliver_processes(own->follower->engine, &own->inspection.vm, &delivery);
    own->sharers = delivery.sharers;
    own->details = delivery.details;
    own->debt_ns += delivery.loop_ns * budget_parts(own);
}

static void allow(struct process_reader *own, uint64_t deadline_ns)
{
    inspection_allow(&own->inspection, &(struct patience){.deadline_ns = deadline_ns, .follower = own->follower});
    inspection_check_frozen(&own->inspection);
}

/* Every reading begins with the same Processes, so one that is always cut short would never show the others. Its CPU
 * time does not tell what it needs, since it also waits for collections and for a CPU. */
static void adjust_stretch(struct process_reader *own, uint64_t limit_ns, uint64_t used_ns)
{
    const struct cog_processes *processes = own->processes;
    if (own->inspection.has_given_up && processes->old_read && processes->old_read < processes->old_found.count)
        own->stretch_ns = 2 * limit_ns < READING_LIMIT_NS ? 2 * limit_ns : READING_LIMIT_NS;
    else if (2 * used_ns < own->stretch_ns)
        own->stretch_ns = (own->stretch_ns + 2 * used_ns) / 2;
}

/* False if the VM has ended. */
static bool read_processes(struct process_reader *own, uint64_t limit_ns)
{
    uint64_t start_ns = monotonic_ns();
    allow(own, start_ns + limit_ns);
    struct cog_reader *reader = &own->inspection.reader;
    struct cog_epoch before = cog_epoch_read(&reader->vm);
    process_samples_begin(&own->samples, own->processes);
    /* The reading would update the finder too. It is done first, so that the cost below is that of the stacks alone. */
    cog_process_finder_update(own->finder, reader, COG_WITH_EDEN);

    uint64_t cpu_clock_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    read_frames_want(own->processes, own->details);
    cog_processes_read(own->processes);
    own->walk_costs_ns[1] = own->walk_costs_ns[0];
    own->walk_costs_ns[0] = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_clock_ns;
    adjust_stretch(own, limit_ns, monotonic_ns() - start_ns);
    cog_processes_keep_fullest(own->processes);
    struct cog_epoch after = cog_epoch_read(&reader->vm);
    own->is_late = monotonic_ns() > start_ns + LATE_NS && !cog_epoch_keeps_objects(&before, &after);
    return inspection_check_alive(&own->inspection, NULL) == 0;
}

/* The first walk of the heap costs what one dump does, and is outside the budget. */
static bool find_processes(struct process_reader *own)
{
    struct inspection *inspection = &own->inspection;
    own->finder = cog_process_finder_new();
    own->processes = cog_processes_new(&inspection->reader, own->finder, &inspection->vm.target);
    allow(own, own->start_ns + FIRST_WALK_LIMIT_NS);
    cog_process_finder_update(own->finder, &inspection->reader, COG_WITH_EDEN);
    if (!read_processes(own, FIRST_READING_LIMIT_NS))
        return false;
    own->walk_costs_ns[1] = own->walk_costs_ns[0];
    /* This reading stands for no time. It tells whose time was lost until now, and is lost if the next one fails. */
    process_samples_plan(&own->samples, own->processes, false);
    own->end_ns = monotonic_ns();
    deliver(own, NULL, false, NULL);
    own->start_ns = own->end_ns;
    return true;
}

static bool prepare(struct process_reader *own)
{
    int status = open_heap(own);
    if (status == -ESRCH)
        return false;
    own->start_ns = monotonic_ns();
    const struct inspection *inspection = &own->inspection;
    task_read_thread_name(inspection->vm.handle->task, inspection->vm.smalltalk_tid ?: inspection->vm.info.pid,
                          own->thread_name, THREAD_NAME_SIZE);
    if (status == 0 && !find_processes(own))
        return false;
    own->cpu_clock_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    follower_note_progress(own->follower, 0);
    return true;
}

/* A reading may take one period at most, so the period grows with the stacks even while the budget has savings. */
static uint64_t next_period(struct process_reader *own)
{
    uint64_t cpu_clock_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    own->debt_ns += (cpu_clock_ns - own->cpu_clock_ns) * budget_parts(own);
    own->cpu_clock_ns = cpu_clock_ns;
    uint64_t overdrawn_ns = own->debt_ns > SAVINGS_NS ? own->debt_ns - SAVINGS_NS : 0;
    const uint64_t *costs_ns = own->walk_costs_ns;
    uint64_t needed_ns = WALKS_IN_A_PERIOD * (costs_ns[0] < costs_ns[1] ? costs_ns[0] : costs_ns[1]);
    return later_of(later_of(SHORTEST_PERIOD_NS, later_of(needed_ns, own->stretch_ns)),
                    overdrawn_ns / PERIODS_TO_REPAY);
}

static void finish_period(struct process_reader *own, const struct cog_processes *read, uint64_t period_ns)
{
    struct process_reading reading = {
        .period_ns = period_ns,
        .is_past_limit = read && read->last.lacks & COG_PAST_A_LIMIT,
        .failure = own->processes ? NULL : own->failure.message,
    };
    deliver(own, read, own->is_late, &reading);
    uint64_t length_ns = own->end_ns - own->start_ns;
    own->debt_ns -= length_ns < own->debt_ns ? length_ns : own->debt_ns;
    own->start_ns = own->end_ns;
    follower_note_progress(own->follower, own->end_ns);
}

/* No Process changes in a full collection, so a reading after it stands for that time too. Returns when the
 * collection was last seen to run, or 0. */
static uint64_t await_collection(struct process_reader *own)
{
    allow(own, monotonic_ns() + COLLECTION_LIMIT_NS);
    uint64_t seen_ns = 0;
    for (struct cog_reader *reader = &own->inspection.reader; !reader->is_frozen;) {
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

/* The time from the last reading until the VM's end is lost. With many Processes it can be seconds. */
static bool finish_without_reading(struct process_reader *own)
{
    own->end_ns = monotonic_ns();
    if (own->processes && inspection_check_alive(&own->inspection, NULL) < 0)
        deliver(own, NULL, false, NULL);
    return false;
}

/* A reading that is a period late says nothing of its own period. Returns whether to go on. */
static bool sample_period(struct process_reader *own)
{
    uint64_t period_ns = next_period(own), end_ns = own->start_ns + period_ns;
    uint64_t due_ns = own->start_ns + hash_word(0, own->start_ns) % period_ns;
    if (!follower_sleep_until(own->follower, due_ns, false))
        return finish_without_reading(own);
    uint64_t now_ns = monotonic_ns();
    if (now_ns > due_ns + period_ns) {
        own->end_ns = now_ns;
        finish_period(own, NULL, period_ns);
        return true;
    }
    if (own->processes) {
        end_ns = later_of(end_ns, await_collection(own));
        if (!read_processes(own, period_ns < READING_LIMIT_NS ? period_ns : READING_LIMIT_NS))
            return finish_without_reading(own);
    }
    bool goes_on = follower_sleep_until(own->follower, end_ns, false);
    now_ns = monotonic_ns();
    own->end_ns = now_ns < end_ns ? now_ns : end_ns;
    finish_period(own, own->processes, period_ns);
    return goes_on;
}

void follow_processes(struct follower *follower)
{
    pthread_setname_np(pthread_self(), "st-spy-procs");
    struct process_reader own = {.follower = follower};
    for (bool goes_on = prepare(&own); goes_on;)
        goes_on = sample_period(&own);
    inspection_close(&own.inspection);
    process_samples_clear(&own.samples);
    cog_processes_free(own.processes);
    cog_process_finder_free(own.finder);
}
