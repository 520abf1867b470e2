/* Gives the store a sink, a clock and a thread. The thread sleeps without a timer until the sink is given something,
 * or the watch (watch.h) is due. */
#include "daemon/store/history.h"

#include "daemon/host/clock.h"
#include "daemon/store/methods.h"
#include "daemon/store/store.h"
#include "util/clock.h"
#include "util/duration.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/queue.h>

/* With the engine's batching and one store_shrink(), a sample is on disk within 10 s. Both delays end just after a
 * batch has come, so that one flush takes three. */
#define SAMPLE_DELAY_NS (2 * SINK_PATIENCE_NS + 200 * NS_PER_MS)
#define FLUSH_DELAY_NS (8500 * NS_PER_MS)
#define REST_FOR_EACH_WRITE 19
/* A disk that stalls once must not hold up a user's dumps for minutes afterwards. */
#define LONGEST_REST_NS NS_PER_S
#define ASKER_PATIENCE_S 2
/* How long a query, and the daemon's stop, wait for the listings of the latest samples. */
#define LISTING_PATIENCE_NS (2 * NS_PER_S)

/* Lost samples are spread in parts of this length, or in fewer and longer ones. */
#define LOST_PART_NS (100 * NS_PER_MS)
#define MAX_LOST_PARTS 4096

/* The thread writes it, so that a disk that stalls does not hold up the asker. */
struct asked_dump {
    uint32_t asker;
    struct vm_info vm;
    struct packed_block block;
    enum {
        ASKED_QUEUED,
        ASKED_BEGUN,
        ASKED_ABANDONED, /* by its asker after it was begun, so the thread frees it */
        ASKED_DONE,
    } state;
    int result;
    struct error error;
    TAILQ_ENTRY(asked_dump) link;
};

struct history {
    struct sink sink; /* first, so that a callback can cast it */
    struct store *store;
    pthread_t thread;
    bool has_thread;
    bool has_stepped; /* only the engine's loop uses it */

    pthread_mutex_t lock;
    pthread_cond_t changed, dump_done;
    TAILQ_HEAD(, asked_dump) asked_dumps;
    _Atomic uint64_t flush_due_ns; /* monotonic; 0 while nothing waits */
    bool is_closing;
    struct map rested_ns; /* by uid, monotonic: when that user's next asked dump may be written */
};

static void flush_within(struct history *history, uint64_t delay_ns)
{
    uint64_t due_ns = monotonic_ns() + delay_ns, known_ns = history->flush_due_ns;
    if (known_ns && known_ns <= due_ns)
        return;
    pthread_mutex_lock(&history->lock);
    if (!history->flush_due_ns || due_ns < history->flush_due_ns) {
        history->flush_due_ns = due_ns;
        pthread_cond_signal(&history->changed);
    }
    pthread_mutex_unlock(&history->lock);
}

static void schedule_flush(struct history *history, bool is_urgent)
{
    flush_within(history, is_urgent ? 0 : FLUSH_DELAY_NS);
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
    bool is_urgent =
        sample->lost_since_ns ? add_spread(history, sample) : intake_add_sample(history->store->intake, sample);
    flush_within(history, is_urgent ? 0 : SAMPLE_DELAY_NS);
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
        if (*is_flush_due || is_shrinking || history->is_closing || !TAILQ_EMPTY(&history->asked_dumps))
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

static void free_asked_dump(struct asked_dump *asked)
{
    packed_block_free(&asked->block);
    free(asked);
}

static int store_asked_dump(struct history *history, struct asked_dump *asked)
{
    uint64_t locked_ns;
    int result = store_add_asked_dump(history->store, &asked->vm, &asked->block, &locked_ns, &asked->error);
    if (result == -ENOENT && store_flush(history->store))
        result = store_add_asked_dump(history->store, &asked->vm, &asked->block, &locked_ns, &asked->error);
    add_rest(history, asked->asker, REST_FOR_EACH_WRITE * locked_ns);
    /* After a write that failed, the store can tell the cause and the cure. */
    return result < 0 ? history_check(history, &asked->error) ?: result : 0;
}

/* Only one, so that many of them cannot put off a flush. */
static void write_asked_dump(struct history *history)
{
    pthread_mutex_lock(&history->lock);
    struct asked_dump *asked = TAILQ_FIRST(&history->asked_dumps);
    if (asked) {
        TAILQ_REMOVE(&history->asked_dumps, asked, link);
        asked->state = ASKED_BEGUN;
        pthread_mutex_unlock(&history->lock);
        asked->result = store_asked_dump(history, asked);
        pthread_mutex_lock(&history->lock);
        if (asked->state == ASKED_ABANDONED)
            free_asked_dump(asked);
        else
            asked->state = ASKED_DONE;
        pthread_cond_broadcast(&history->dump_done);
    }
    pthread_mutex_unlock(&history->lock);
}

static void *write_history(void *argument)
{
    struct history *history = argument;
    pthread_setname_np(pthread_self(), "history");
    expire(history);
    /* The size limit may be lower than it was for the last daemon, so the thread begins by shrinking the store. */
    for (bool is_shrinking = true, is_flush_due; wait_for_work(history, is_shrinking, &is_flush_due);) {
        write_asked_dump(history);
        if (is_flush_due) {
            store_flush(history->store);
            expire(history);
            if (methods_are_awaited(intake_methods(history->store->intake)))
                schedule_flush(history, false);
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
                                  .is_patient = true,
                                  .wants = wants_every_vm,
                                  .on_vm = on_vm,
                                  .on_sample = on_sample,
                                  .on_step = on_step,
                                  .on_counters = on_counters};
    history->store = store;
    pthread_mutex_init(&history->lock, NULL);
    pthread_cond_init(&history->changed, NULL);
    pthread_cond_init(&history->dump_done, NULL);
    TAILQ_INIT(&history->asked_dumps);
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

static void await_listings(struct history *history, uint32_t uid)
{
    methods_await(intake_methods(history->store->intake), uid, monotonic_ns() + LISTING_PATIENCE_NS);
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
    await_listings(history, ALL_USERS);
    store_close(history->store);
    map_free(&history->rested_ns);
    pthread_cond_destroy(&history->changed);
    pthread_cond_destroy(&history->dump_done);
    pthread_mutex_destroy(&history->lock);
    free(history);
}

/* Brings the store up to now. Returns the query with an end to its range. */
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

/* Whether the VMs may have run in the part of the range that is before `oldest_ns`. */
static bool does_cut_matter(struct history *history, const struct history_query *query, uint64_t oldest_ns)
{
    struct history_query dated = *query;
    dated.from_ns = clock_to_unix(query->from_ns);
    dated.to_ns = query->to_ns ? clock_to_unix(query->to_ns) : unix_ns();
    AUTO_GAPS struct gaps gaps;
    bool matters = store_gaps(history->store, &dated, &gaps, NULL) < 0;
    ARRAY_FOREACH (gap, &gaps.all)
        matters |= span_length(span_overlap(gap->noted, (struct span){0, clock_to_unix(oldest_ns)})) > 0;
    return matters;
}

int history_profile(struct history *history, const struct history_query *query, enum history_detail detail,
                    struct profile **profile, struct error *error)
{
    if (query->details & (DETAIL_BLOCK | DETAIL_LINE))
        await_listings(history, query->uid);
    struct history_query prepared = prepare(history, query);
    uint64_t now_ns = steady_ns(), oldest_ns = oldest_kept_ns(history, now_ns);
    /* A segment expires as a whole, so its first samples stay on disk a little longer than they may be shown. */
    prepared.from_ns = query->from_ns > oldest_ns ? query->from_ns : oldest_ns;
    prepared.to_ns = prepared.to_ns < now_ns ? prepared.to_ns : now_ns;
    if (prepared.from_ns > prepared.to_ns)
        prepared.from_ns = prepared.to_ns;
    int result = store_profile(history->store, &prepared, detail, profile, error);

    /* The margin keeps this note off a range that is exactly as long as the retention. */
    if (result == 0 && query->from_ns && query->from_ns + FLUSH_DELAY_NS < oldest_ns &&
        does_cut_matter(history, query, oldest_ns)) {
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

/* Frees `asked`, or leaves that to the thread. */
static int await_write(struct history *history, struct asked_dump *asked, struct timespec deadline, struct error *error)
{
    pthread_mutex_lock(&history->lock);
    TAILQ_INSERT_TAIL(&history->asked_dumps, asked, link);
    pthread_cond_signal(&history->changed);
    while (asked->state != ASKED_DONE &&
           pthread_cond_clockwait(&history->dump_done, &history->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    int result = asked->state == ASKED_BEGUN ? -EINPROGRESS : -ETIMEDOUT;
    if (asked->state == ASKED_DONE)
        result = asked->result < 0 ? error_set(error, asked->result, "%s", asked->error.message) : 0;
    else
        error_set(error, result, "the store is busy or its disk is slow, and did not take it within %d s",
                  ASKER_PATIENCE_S);
    if (asked->state == ASKED_QUEUED)
        TAILQ_REMOVE(&history->asked_dumps, asked, link);
    if (asked->state == ASKED_BEGUN)
        asked->state = ASKED_ABANDONED;
    else
        free_asked_dump(asked);
    pthread_mutex_unlock(&history->lock);
    return result;
}

int history_add_asked_dump(struct history *history, uint32_t asker, const struct vm_info *vm, const struct dump *dump,
                           struct error *error)
{
    int result = history_check(history, error);
    if (result < 0)
        return result;
    struct asked_dump *asked = xcalloc(1, sizeof *asked);
    *asked = (struct asked_dump){.asker = asker, .vm = *vm, .block = store_pack_asked_dump(dump)};
    struct timespec deadline = deadline_of(monotonic_ns() + ASKER_PATIENCE_S * NS_PER_S);
    struct timespec rest = timespec_of(add_rest(history, asker, 0));
    nanosleep(&rest, NULL);
    return await_write(history, asked, deadline, error);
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
