#include "daemon/inspect/heap_watch.h"

#include "daemon/host/clock.h"
#include "daemon/host/stated_limits.h"
#include "util/clock.h"

#include <errno.h>

/* A clean count follows a full collection. An interim one is for a watch that is cut short, or looked at meanwhile. */
enum {
    CLEAN_PARTS = 15, /* with the next, a tenth of the time */
    INTERIM_PARTS = 30,
    INTERIM_GAP_PARTS = 20, /* of the time so far, so that a long watch counts seldom */
};

#define TICK_NS (10 * NS_PER_MS)
#define SHORTEST_INTERIM_GAP_NS (500 * NS_PER_MS)

static const char *const failures[] = {
    [COG_CENSUS_FROZEN_IN_COLLECTION] = STOPPED_IN_COLLECTION,
    [COG_CENSUS_MET_FULL_GC] =
        "the count ran out of time, since it starts over after each of the VM's full collections; "
        "try again when the VM is less busy",
    [COG_CENSUS_MET_SCAVENGES] = "the count ran out of time before the young objects could be read between two of the "
                                 "VM's scavenges; try again when the VM is less busy",
    [COG_CENSUS_UNFINISHED] = "the count ran out of time; the heap is too large or too slow to read, or the daemon got "
                              "too little CPU",
};

int heap_count_take(struct heap_count *count, struct inspection *inspection, struct error *error)
{
    *count = (struct heap_count){0};
    inspection_check_frozen(inspection);
    enum cog_census_outcome outcome = cog_census_take(&count->census, &inspection->reader);
    count->time_ns = steady_ns();
    int status = inspection_check_alive(inspection, error);
    if (status == 0 && outcome != COG_CENSUS_TAKEN)
        status = error_set(error, -EAGAIN, "%s", failures[outcome]);
    if (status < 0)
        cog_census_clear(&count->census);
    return status;
}

/* Times are monotonic. */
struct pace {
    uint64_t start_ns, clean_due_ns, interim_due_ns;
    uint64_t full_gcs_seen;
};

static int add_count(struct heap_watch *watch, struct pace *pace, bool is_clean, struct error *error)
{
    struct inspection *inspection = &watch->inspection;
    inspection_allow(inspection, &(struct patience){.deadline_ns = monotonic_ns() + LIMIT_HEAP_SECONDS * NS_PER_S,
                                                    .stop_fd = inspection->patience.stop_fd});
    struct heap_count count;
    uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    int status = heap_count_take(&count, inspection, error);
    uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns, now_ns = monotonic_ns();
    uint64_t gap_ns = later_of(SHORTEST_INTERIM_GAP_NS, (now_ns - pace->start_ns) / INTERIM_GAP_PARTS);
    pace->interim_due_ns = later_of(pace->interim_due_ns, now_ns + later_of(gap_ns, (INTERIM_PARTS - 1) * cost_ns));
    if (is_clean)
        pace->clean_due_ns = now_ns + (CLEAN_PARTS - 1) * cost_ns;
    if (status < 0)
        return status;

    count.follows_full_gc = is_clean;
    if (is_clean || !watch->growth.first.time_ns)
        pace->full_gcs_seen = count.census.full_gcs;
    pthread_mutex_lock(&watch->lock);
    heap_growth_add(&watch->growth, &count);
    pthread_mutex_unlock(&watch->lock);
    return 0;
}

static int count_if_due(struct heap_watch *watch, struct pace *pace, struct error *error)
{
    uint64_t full_gcs = cog_vm_global(&watch->inspection.reader.vm, COG_FULL_GCS), now_ns = monotonic_ns();
    bool is_clean = full_gcs != pace->full_gcs_seen && now_ns >= pace->clean_due_ns;
    pace->full_gcs_seen = full_gcs;
    if (!is_clean && now_ns < pace->interim_due_ns)
        return inspection_check_alive(&watch->inspection, error);
    int status = add_count(watch, pace, is_clean, error);
    return status == -EAGAIN ? 0 : status;
}

/* A process that exits can look like another user's, but has no memory. */
static bool has_changed_hands(const struct inspection *inspection)
{
    const struct task *task = inspection->vm.handle->task;
    return !viewer_sees(inspection->viewer, 0) && !task_has_stamp(task, &inspection->vm.stamp) &&
           task_has_memory(task) && !task_has_exited(task);
}

void heap_watch_begin(struct heap_watch *watch, uint64_t duration_ns)
{
    watch->vm = watch->inspection.vm.info;
    watch->started_ns = steady_ns();
    watch->duration_ns = duration_ns;
    pthread_mutex_init(&watch->lock, NULL);
}

void heap_watch_run(struct heap_watch *watch, watch_pause *pause, void *context)
{
    struct error error = {0};
    struct pace pace = {.start_ns = monotonic_ns()};
    int status = add_count(watch, &pace, false, &error);
    for (uint64_t end_ns = monotonic_ns() + watch->duration_ns; status == 0 && monotonic_ns() < end_ns;)
        status = pause(context, TICK_NS, &error) ?: count_if_due(watch, &pace, &error);
    enum watch_outcome outcome = status == WATCH_STOP ? WATCH_STOPPED : WATCH_COMPLETE;
    if (status >= 0)
        status = add_count(watch, &pace, false, &error);
    if (status < 0)
        outcome = status == -ESRCH && !has_changed_hands(&watch->inspection) ? WATCH_VM_ENDED : WATCH_FAILED;
    inspection_close(&watch->inspection);

    pthread_mutex_lock(&watch->lock);
    watch->outcome = outcome;
    watch->ended_ns = steady_ns();
    watch->status = status;
    watch->error = error;
    pthread_mutex_unlock(&watch->lock);
}

void heap_watch_clear(struct heap_watch *watch)
{
    inspection_close(&watch->inspection);
    heap_growth_free(&watch->growth);
}
