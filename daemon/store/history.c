/* Gives the store a sink, a clock and a thread. The thread sleeps without a timer until the sink is given something,
 * or the watch (watch.h) is due. */
#include "daemon/store/history.h"

#include "daemon/host/clock.h"
#include "daemon/store/store.h"
#include "util/clock.h"
#include "util/duration.h"

#include <errno.h>
#include <stdatomic.h>

/* This leaves time for the engine's batching and one store_shrink(), so that a sample is on disk within 10 s. */
#define FLUSH_DELAY_NS (8 * NS_PER_S)
#define REST_FOR_EACH_WRITE 19
/* A disk that stalls once must not hold up a user's dumps for minutes afterwards. */
#define LONGEST_REST_NS (2 * NS_PER_S)

/* Lost samples are spread in parts of this length, or in fewer and longer ones. */
#define LOST_PART_NS (100 * NS_PER_MS)
#define MAX_LOST_PARTS 4096

struct history {
    struct sink sink; /* first, so that a callback can cast it */
    struct store *store;
    pthread_t thread;
    bool has_thread;
    bool has_stepped; /* only the engine's loop uses it */

    pthread_mutex_t lock;
    pthread_cond_t changed;
    _Atomic uint64_t flush_due_ns; /* monotonic; 0 while nothing waits */
    bool is_closing;
    struct map rested_ns; /* by uid, monotonic: when that user's next asked dump may be written */
};

static void schedule_flush(struct history *history, bool is_urgent)
{
    if (history->flush_due_ns && !is_urgent)
        return;
    uint64_t due_ns = monotonic_ns() + (is_urgent ? 0 : FLUSH_DELAY_NS);
    pthread_mutex_lock(&history->lock);
    if (!history->flush_due_ns || due_ns < history->flush_due_ns) {
        history->flush_due_ns = due_ns;
        pthread_cond_signal(&history->changed);
    }
    pthread_mutex_unlock(&history->lock);
}

static bool wants_every_vm(struct sink *sink, const struct vm_info *vm)
{
    (void)sink;
    (void)vm;
    return true;
}

static void on_vm(struct sink *sink, const struct vm_info *vm)
{
    struct history *history = (struct history *)sink;
    schedule_flush(history, intake_note_vm(history->store->intake, vm));
}

static uint64_t steady_join_of(const struct sink *sink)
{
    return sink->joined_ns + (steady_ns() - monotonic_ns());
}

/* As one sample, all that a frozen daemon has lost would read as an idle time and then a burst on many cores. */
static bool add_spread(struct history *history, const struct sample *lost)
{
    uint64_t since_ns = later_of(lost->lost_since_ns, steady_join_of(&history->sink));
    uint64_t length_ns = span_length((struct span){since_ns, lost->time_ns}), count = length_ns / LOST_PART_NS;
    count = count < 1 ? 1 : count < MAX_LOST_PARTS ? count : MAX_LOST_PARTS;
    bool is_urgent = false;
    for (uint64_t i = 0; i < count; i++) {
        struct sample part = *lost;
        part.time_ns -= length_ns / count * (count - 1 - i);
        part.weight = lost->weight * (i + 1) / count - lost->weight * i / count;
        is_urgent |= part.weight && intake_add_sample(history->store->intake, &part);
    }
    return is_urgent;
}

static void on_sample(struct sink *sink, const struct sample *sample)
{
    struct history *history = (struct history *)sink;
    schedule_flush(history, sample->lost_since_ns ? add_spread(history, sample)
                                                  : intake_add_sample(history->store->intake, sample));
}

static void on_step(struct sink *sink, uint64_t time_ns)
{
    struct history *history = (struct history *)sink;
    bool is_due = !history->has_stepped && watch_step(&history->store->watch, steady_join_of(sink));
    history->has_stepped = true;
    if (watch_step(&history->store->watch, time_ns) || is_due)
        schedule_flush(history, true);
}

static void on_counters(struct sink *sink, const struct vm_info *vm, const struct cog_last_collection *last)
{
    (void)last;
    struct history *history = (struct history *)sink;
    intake_add_counters(history->store->intake, vm);
    schedule_flush(history, false);
}

/* Returns false when it is time to stop. */
static bool wait_for_work(struct history *history, bool is_shrinking, bool *is_flush_due)
{
    pthread_mutex_lock(&history->lock);
    for (;;) {
        uint64_t due_ns = history->flush_due_ns;
        *is_flush_due = due_ns && monotonic_ns() >= due_ns;
        if (*is_flush_due || is_shrinking || history->is_closing)
            break;
        struct timespec due = deadline_of(due_ns);
        if (due_ns)
            pthread_cond_clockwait(&history->changed, &history->lock, CLOCK_MONOTONIC, &due);
        else
            pthread_cond_wait(&history->changed, &history->lock);
    }
    if (*is_flush_due)
        history->flush_due_ns = 0;
    bool goes_on = !history->is_closing;
    pthread_mutex_unlock(&history->lock);
    return goes_on;
}

static uint64_t oldest_kept_ns(const struct history *history, uint64_t now_ns)
{
    return clock_surely_before(now_ns, history->store->retention_ns);
}

static void expire(struct history *history)
{
    store_expire(history->store, oldest_kept_ns(history, steady_ns()));
}

static void retry_if_stopped(struct history *history)
{
    if (store_stoppage(history->store).state != HISTORY_OK)
        schedule_flush(history, false);
}

static void *write_history(void *argument)
{
    struct history *history = argument;
    pthread_setname_np(pthread_self(), "history");
    expire(history);
    /* The size limit may be lower than it was for the last daemon, so the thread begins by shrinking the store. */
    for (bool is_shrinking = true, is_flush_due; wait_for_work(history, is_shrinking, &is_flush_due);) {
        if (is_flush_due) {
            store_flush(history->store);
            expire(history);
        }
        is_shrinking = store_shrink(history->store);
        retry_if_stopped(history);
    }
    return NULL;
}

int history_open(struct history **opened, const struct history_options *options, struct error *error)
{
    struct store *store;
    int result = store_open(&store, options, error);
    if (result < 0)
        return result;
    struct history *history = xcalloc(1, sizeof *history);
    history->sink = (struct sink){.rate_hz = options->rate_hz,
                                  .viewer = ALL_USERS,
                                  .wants = wants_every_vm,
                                  .on_vm = on_vm,
                                  .on_sample = on_sample,
                                  .on_step = on_step,
                                  .on_counters = on_counters};
    history->store = store;
    pthread_mutex_init(&history->lock, NULL);
    pthread_cond_init(&history->changed, NULL);
    *opened = history;
    return 0;
}

int history_start(struct history *history, struct error *error)
{
    int result = pthread_create(&history->thread, NULL, write_history, history);
    if (result)
        return error_set(error, -result, "cannot start the thread that writes history: %s", strerror(result));
    history->has_thread = true;
    return 0;
}

struct sink *history_sink(struct history *history)
{
    return &history->sink;
}

void history_close(struct history *history)
{
    if (!history)
        return;
    pthread_mutex_lock(&history->lock);
    history->is_closing = true;
    pthread_cond_signal(&history->changed);
    pthread_mutex_unlock(&history->lock);
    if (history->has_thread)
        pthread_join(history->thread, NULL);
    store_close(history->store);
    map_free(&history->rested_ns);
    pthread_cond_destroy(&history->changed);
    pthread_mutex_destroy(&history->lock);
    free(history);
}

/* Flushes and expires the store, since nothing else does while no VM runs. Returns the query with an end to its
 * range. */
static struct history_query prepare(struct history *history, const struct history_query *query)
{
    store_flush(history->store);
    expire(history);
    struct history_query prepared = *query;
    prepared.to_ns = query->to_ns ?: steady_ns();
    return prepared;
}

int history_vms(struct history *history, const struct history_query *query, struct history_vm **vms, size_t *count,
                struct error *error)
{
    struct history_query prepared = prepare(history, query);
    prepared.to_ns = query->to_ns ?: UINT64_MAX;
    return store_vms(history->store, &prepared, vms, count, error);
}

int history_profile(struct history *history, const struct history_query *query, enum history_detail detail,
                    struct profile **profile, struct error *error)
{
    struct history_query prepared = prepare(history, query);
    uint64_t now_ns = steady_ns(), oldest_ns = oldest_kept_ns(history, now_ns);
    /* A segment expires as a whole, so its first samples stay on disk a little longer than they may be shown. */
    prepared.from_ns = query->from_ns > oldest_ns ? query->from_ns : oldest_ns;
    prepared.to_ns = prepared.to_ns < now_ns ? prepared.to_ns : now_ns;
    if (prepared.from_ns > prepared.to_ns)
        prepared.from_ns = prepared.to_ns;
    int result = store_profile(history->store, &prepared, detail, profile, error);

    /* The margin keeps this note off a range that is exactly as long as the retention. */
    if (result == 0 && query->from_ns && query->from_ns + FLUSH_DELAY_NS < oldest_ns) {
        AUTO_FREE char *note = xasprintf("The range was cut at its start: history keeps only the last %s.",
                                         duration_format(history->store->retention_ns).text);
        profile_add_label(*profile, HISTORY_NOTE, note);
    }
    return result;
}

int history_gaps(struct history *history, const struct history_query *query, struct gaps *gaps, struct error *error)
{
    prepare(history, query);
    return store_gaps(history->store, query, gaps, error);
}

int history_timeline(struct history *history, const struct history_query *query, uint32_t max_buckets,
                     struct history_timeline *timeline, struct error *error)
{
    struct history_query prepared = prepare(history, query);
    prepared.to_ns = query->to_ns ?: unix_ns();
    return store_timeline(history->store, &prepared, max_buckets, timeline, error);
}

void history_add_dump(struct history *history, const struct vm_info *vm, const struct dump *dump)
{
    if (!store_add_dump(history->store, vm, dump) && store_flush(history->store))
        store_add_dump(history->store, vm, dump);
    schedule_flush(history, false); /* the thread shrinks the store after a flush */
}

/* Lengthens the user's rest, and returns what is left of it. */
static uint64_t add_rest(struct history *history, uint32_t uid, uint64_t ns)
{
    pthread_mutex_lock(&history->lock);
    uint64_t now_ns = monotonic_ns(), rested_ns = map_get(&history->rested_ns, uid);
    uint64_t left_ns = (rested_ns > now_ns ? rested_ns - now_ns : 0) + ns;
    left_ns = left_ns < LONGEST_REST_NS ? left_ns : LONGEST_REST_NS;
    map_put(&history->rested_ns, uid, now_ns + left_ns);
    pthread_mutex_unlock(&history->lock);
    return left_ns;
}

int history_add_asked_dump(struct history *history, uint32_t asker, const struct vm_info *vm, const struct dump *dump,
                           struct error *error)
{
    struct timespec rest = timespec_of(add_rest(history, asker, 0));
    nanosleep(&rest, NULL);
    uint64_t locked_ns = 0;
    int result = history_check(history, error) ?: store_add_asked_dump(history->store, vm, dump, &locked_ns, error);
    if (result == -ENOENT && store_flush(history->store))
        result = store_add_asked_dump(history->store, vm, dump, &locked_ns, error);
    add_rest(history, asker, REST_FOR_EACH_WRITE * locked_ns);
    /* After a write that failed, the store can tell the cause and the cure. */
    return result < 0 ? history_check(history, error) ?: result : 0;
}

int history_dump(struct history *history, const struct history_query *query, uint64_t at_ns, struct history_dump *found,
                 struct error *error)
{
    struct history_query prepared = prepare(history, query);
    prepared.from_ns = oldest_kept_ns(history, steady_ns());
    prepared.to_ns = UINT64_MAX;
    return store_dump(history->store, &prepared, at_ns, found, error);
}

const char *history_state_name(enum history_state state)
{
    static const char *const names[] = {
        [HISTORY_OK] = "ok",         [HISTORY_DISK_FULL] = "disk_full", [HISTORY_RECOVERED] = "recovered",
        [HISTORY_FAILED] = "failed", [HISTORY_DAMAGED] = "damaged",
    };
    return names[state];
}

void history_status(struct history *history, uint32_t uid, struct history_status *status)
{
    store_mend(history->store);
    retry_if_stopped(history);
    expire(history);
    store_status(history->store, uid, oldest_kept_ns(history, steady_ns()), status);
}

int history_check(struct history *history, struct error *error)
{
    /* While no VM runs, nothing else would have the thread look at the files. */
    schedule_flush(history, false);
    struct store_trouble stoppage = store_stoppage(history->store);
    return stoppage.state == HISTORY_OK ? 0 : error_set(error, -EIO, "%s", stoppage.error.message);
}
