/* The table of one VM's methods, and the batches in which those that are new get their listings. */
#include "daemon/symbolize/source_batches.h"

#include "daemon/symbolize/parser/protocol.h"
#include "util/clock.h"
#include "util/map.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

enum {
    MAX_BATCH = 2048,
    MAX_KEPT_LISTINGS = 8192,
    MAX_FAILED_BATCHES = 3, /* in a row, before all that waits is given up */
    MAX_RETRY_DOUBLINGS = 4,
    REST_PER_WORK = 10, /* so one user's reading takes a tenth of a core */
};

#define INTERVAL_NS (5 * NS_PER_S)
#define LONGEST_INTERVAL_NS (60 * NS_PER_S)
#define EAGER_INTERVAL_NS NS_PER_S
#define FIRST_RETRY_NS NS_PER_S
#define AWAIT_STEP_NS (20 * NS_PER_MS)
#define LONGEST_AFTERLIFE_NS (5 * NS_PER_S)
/* How much rest a user may owe when a batch begins. */
#define MAX_OWED_NS (10 * NS_PER_S)
#define MAX_OWED_WHEN_URGENT_NS (60 * NS_PER_S)

struct method_source {
    atomic_uint references;
    struct vm_sources *sources; /* held */
    u64 id;
    struct charge bytes;
    const struct cog_code *code; /* held until it is read */
    bool has_failed_parser;
    u32 earlier_readings;
    u64 read_ns;
    atomic_bool is_read;
    struct cog_listing listing;
};

enum chore {
    NO_CHORE,
    FINDS_FILES, /* it waits for no turn, since the VM may end at any moment */
    READS_BATCH, /* it holds one of its user's RESOURCE_SOURCE_READERS */
    ONLY_TIDIES,
};

struct vm_sources {
    struct job job; /* first, so that it finds the rest */
    atomic_uint references;
    struct jobs *jobs;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t has_read;
    struct source_lister *lister;
    struct map by_id;                      /* each is held */
    ARRAY(struct method_source *) waiting; /* they are in `by_id` too. Only the job takes any out. */
    u64 made_ns, worked_ns, moved_ns, ended_ns;
    u32 failed_batches;
    enum chore chore; /* of the job */
    bool must_find_files, has_files, is_closed;
};

struct vm_sources *vm_sources_hold(struct vm_sources *sources)
{
    if (sources)
        sources->references++;
    return sources;
}

void vm_sources_release(struct vm_sources *sources)
{
    if (sources && atomic_fetch_sub(&sources->references, 1) == 1)
        free(sources);
}

struct method_source *method_source_hold(struct method_source *source)
{
    if (source)
        source->references++;
    return source;
}

void method_source_release(struct method_source *source)
{
    if (!source || atomic_fetch_sub(&source->references, 1) != 1)
        return;
    charge_set(&source->bytes, 0);
    cog_code_release(source->code);
    cog_listing_clear(&source->listing);
    vm_sources_release(source->sources);
    free(source);
}

u64 method_source_id(const struct method_source *source)
{
    return source->id;
}

const struct cog_listing *method_source_listing(const struct method_source *source)
{
    return source && source->is_read ? &source->listing : NULL;
}

static void charge(struct method_source *source)
{
    size_t in_tables = 4 * sizeof(struct map_entry);
    charge_set(&source->bytes, allocation_bytes(sizeof *source) + in_tables + cog_code_bytes(source->code) +
                                   cog_listing_bytes(&source->listing));
}

/* Takes what `listing` holds. */
static void publish(struct method_source *source, struct cog_listing listing)
{
    cog_code_release(source->code);
    source->code = NULL;
    charge(source);
    if (listing.text && !account_has_room(source->bytes.account, RESOURCE_SOURCE_BYTES)) {
        cog_listing_clear(&listing);
        listing.fault = COG_TEXT_WAS_NOT_READ;
    }
    source->listing = listing;
    source->read_ns = monotonic_ns();
    charge(source);
    source->is_read = true;
}

static void give_up(struct method_source *source)
{
    publish(source, (struct cog_listing){.fault = COG_TEXT_WAS_NOT_READ});
}

static bool is_worth_reading_again(const struct vm_sources *sources, const struct method_source *source)
{
    if (!source->is_read)
        return false;
    u32 doublings = source->earlier_readings < MAX_RETRY_DOUBLINGS ? source->earlier_readings : MAX_RETRY_DOUBLINGS;
    switch (source->listing.fault) {
    case COG_LISTED:
    case COG_HAS_NO_SOURCE:
    case COG_UNKNOWN_DIALECT:
    case COG_BYTECODES_DO_NOT_DECODE:
        return false;
    case COG_TEXT_DOES_NOT_MATCH:
    case COG_TEXT_DOES_NOT_PARSE:
    case COG_TEXT_IS_TOO_LARGE:
    case COG_FILE_IS_COMPRESSED:
        return source->read_ns < sources->moved_ns;
    default:
        return monotonic_ns() > source->read_ns + (FIRST_RETRY_NS << doublings);
    }
}

static struct method_source *add_source(struct vm_sources *sources, const struct cog_code *code)
{
    struct method_source *source = xcalloc(1, sizeof *source);
    source->references = 1;
    source->sources = vm_sources_hold(sources);
    source->id = code->id;
    source->bytes = (struct charge){sources->job.account, RESOURCE_SOURCE_BYTES, 0};
    if (sources->is_closed) {
        give_up(source);
        return source;
    }
    source->code = cog_code_hold(code);
    charge(source);
    struct method_source *earlier = map_put_pointer(&sources->by_id, code->id, method_source_hold(source));
    source->earlier_readings = earlier ? earlier->earlier_readings + 1 : 0;
    method_source_release(earlier);
    ARRAY_PUSH(&sources->waiting, source);
    return source;
}

struct method_source *sources_want(struct vm_sources *sources, const struct cog_code *code)
{
    if (!sources || !code)
        return NULL;
    pthread_mutex_lock(&sources->lock);
    struct method_source *source = map_get_pointer(&sources->by_id, code->id);
    if ((!source || is_worth_reading_again(sources, source)) &&
        account_has_room(sources->job.account, RESOURCE_SOURCE_BYTES))
        source = add_source(sources, code);
    else
        method_source_hold(source);
    pthread_mutex_unlock(&sources->lock);
    return source;
}

static void give_up_waiting(struct vm_sources *sources)
{
    ARRAY_FOREACH (source, &sources->waiting)
        give_up(*source);
    ARRAY_FREE(&sources->waiting);
    sources->failed_batches = 0;
}

/* A method that has failed a parser goes to the back, and gets one more chance, so it cannot keep the others waiting.
 */
static void take_batch(struct vm_sources *sources, const struct source_batch *batch)
{
    size_t taken = batch->done;
    for (size_t i = 0; i < taken; i++)
        publish(sources->waiting.items[i], batch->listings[i]);
    if (batch->has_failed) {
        struct method_source *culprit = sources->waiting.items[taken++];
        if (culprit->has_failed_parser)
            give_up(culprit);
        else
            ARRAY_PUSH(&sources->waiting, culprit);
        culprit->has_failed_parser = true;
    }
    sources->waiting.count -= taken;
    memmove(sources->waiting.items, sources->waiting.items + taken,
            sources->waiting.count * ARRAY_ITEM_SIZE(&sources->waiting));
    sources->failed_batches = batch->done ? 0 : sources->failed_batches + 1;
    if (sources->failed_batches >= MAX_FAILED_BATCHES || !sources->waiting.count)
        give_up_waiting(sources);
}

/* It gives the lock up while the lister works. */
static void read_batch(struct vm_sources *sources, size_t count)
{
    AUTO_FREE const struct cog_code **codes = xcalloc(count + 1, sizeof(const struct cog_code *));
    AUTO_FREE struct cog_listing *listings = xcalloc(count + 1, sizeof *listings);
    for (size_t i = 0; i < count; i++)
        codes[i] = sources->waiting.items[i]->code;
    struct source_batch batch = {.codes = codes, .listings = listings, .count = count};
    struct source_lister *lister = sources->lister;
    sources->must_find_files = false;
    pthread_mutex_unlock(&sources->lock);

    u64 start_ns = monotonic_ns(), beat_ns = PARSER_BEAT_MS * NS_PER_MS;
    bool has_files = lister->find_files(lister);
    if (count)
        lister->list(lister, &batch);
    /* Time beyond the parser's beats was spent waiting, as for a slow disk. */
    u64 took_ns = monotonic_ns() - start_ns, most_ns = (batch.beats + 1ULL) * beat_ns;
    account_add_rest(sources->job.account, REST_PER_WORK * (took_ns < most_ns ? took_ns : most_ns));

    pthread_mutex_lock(&sources->lock);
    sources->has_files = has_files;
    if (count)
        take_batch(sources, &batch);
}

/* Listings are kept for the next who wants them, but only so many, and only in the first half of the user's share. */
static bool should_forget(const struct vm_sources *sources)
{
    const struct account *account = sources->job.account;
    size_t kept = sources->by_id.count - sources->waiting.count;
    bool is_cramped =
        !account_has_room(account, RESOURCE_SOURCE_BYTES) ||
        account_used(account, RESOURCE_SOURCE_BYTES) > account_limit(account, RESOURCE_SOURCE_BYTES)->per_user / 2;
    return kept > (is_cramped ? 0 : MAX_KEPT_LISTINGS);
}

/* Returns the old table, whose references the caller gives up once it has unlocked. Those who hold a listing that has
 * left the table keep it. */
static struct map forget_listings(struct vm_sources *sources)
{
    struct map old = sources->by_id;
    sources->by_id = (struct map){0};
    ARRAY_FOREACH (source, &sources->waiting)
        map_put_pointer(&sources->by_id, (*source)->id, method_source_hold(*source));
    return old;
}

/* For a VM that has ended. Its files may keep a mount busy, so they are not held for long. */
static bool has_last_batch(const struct vm_sources *sources)
{
    return sources->waiting.count && sources->lister && monotonic_ns() < sources->ended_ns + LONGEST_AFTERLIFE_NS;
}

static void work(struct job *job)
{
    struct vm_sources *sources = (struct vm_sources *)job;
    struct source_lister *finished = NULL;
    struct map forgotten = {0};
    pthread_mutex_lock(&sources->lock);
    size_t most = sources->chore == READS_BATCH ? MAX_BATCH : 0;
    if (sources->chore != ONLY_TIDIES)
        read_batch(sources, sources->waiting.count < most ? sources->waiting.count : most);
    if (sources->ended_ns && !has_last_batch(sources)) {
        give_up_waiting(sources);
        finished = sources->lister;
        sources->lister = NULL;
        sources->is_closed = true;
    }
    if (sources->is_closed || should_forget(sources))
        forgotten = forget_listings(sources);
    if (sources->chore == READS_BATCH)
        account_give_back(job->account, RESOURCE_SOURCE_READERS);
    sources->worked_ns = monotonic_ns();
    sources->chore = NO_CHORE;
    pthread_cond_broadcast(&sources->has_read);
    pthread_mutex_unlock(&sources->lock);

    if (finished)
        finished->free(finished);
    MAP_FOREACH (entry, &forgotten)
        method_source_release(entry->pointer);
    map_free(&forgotten);
    vm_sources_release(sources);
}

static void submit(struct vm_sources *sources, enum chore chore)
{
    sources->chore = chore;
    sources->job.is_urgent = chore == FINDS_FILES;
    vm_sources_hold(sources);
    jobs_submit(sources->jobs, &sources->job);
}

static void start_reading(struct vm_sources *sources, u64 max_owed_ns)
{
    struct account *account = sources->job.account;
    if (!sources->chore && sources->lister && account_rest_ns(account) <= max_owed_ns &&
        account_take(account, RESOURCE_SOURCE_READERS, 0))
        submit(sources, READS_BATCH);
}

/* A young VM may not have opened its files yet, and may end soon. An old one still shows a new method now and then,
 * and each batch costs a fork. */
static u64 interval_ns(const struct vm_sources *sources, bool is_eager)
{
    u64 age_ns = sources->worked_ns - sources->made_ns;
    u64 usual_ns = is_eager ? EAGER_INTERVAL_NS : MIN(MAX(age_ns, INTERVAL_NS), LONGEST_INTERVAL_NS);
    return sources->has_files ? usual_ns : MIN(age_ns, usual_ns);
}

static void tend(struct vm_sources *sources, bool is_eager)
{
    if (sources->chore || sources->is_closed)
        return;
    u64 idle_ns = monotonic_ns() - sources->worked_ns;
    if (sources->ended_ns ? !has_last_batch(sources) : idle_ns > INTERVAL_NS && should_forget(sources))
        submit(sources, ONLY_TIDIES);
    else if (sources->ended_ns)
        start_reading(sources, MAX_OWED_WHEN_URGENT_NS);
    else if (sources->must_find_files && sources->lister)
        submit(sources, FINDS_FILES);
    else if (sources->waiting.count && idle_ns > interval_ns(sources, is_eager))
        start_reading(sources, MAX_OWED_NS);
}

bool vm_sources_tend(struct vm_sources *sources, bool is_eager)
{
    pthread_mutex_lock(&sources->lock);
    tend(sources, is_eager);
    bool is_open = !sources->is_closed;
    pthread_mutex_unlock(&sources->lock);
    return is_open;
}

/* Looks again now and then, since it is another VM's batch that makes room for a reader. */
static void await_source(const struct method_source *source, u64 deadline_ns)
{
    struct vm_sources *sources = source->sources;
    pthread_mutex_lock(&sources->lock);
    for (u64 now_ns; !source->is_read && (now_ns = monotonic_ns()) < deadline_ns;) {
        start_reading(sources, MAX_OWED_WHEN_URGENT_NS);
        struct timespec next = deadline_of(now_ns + AWAIT_STEP_NS < deadline_ns ? now_ns + AWAIT_STEP_NS : deadline_ns);
        pthread_cond_clockwait(&sources->has_read, &sources->lock, CLOCK_MONOTONIC, &next);
    }
    pthread_mutex_unlock(&sources->lock);
}

void sources_await(struct method_source *const *wanted, size_t count, u64 deadline_ns)
{
    /* All begin first, so that one VM's stalled files do not use up the others' time. */
    for (size_t i = 0; i < count; i++) {
        if (!wanted[i] || wanted[i]->is_read)
            continue;
        struct vm_sources *sources = wanted[i]->sources;
        pthread_mutex_lock(&sources->lock);
        if (!wanted[i]->is_read)
            start_reading(sources, MAX_OWED_WHEN_URGENT_NS);
        pthread_mutex_unlock(&sources->lock);
    }
    for (size_t i = 0; i < count; i++) {
        if (wanted[i] && !wanted[i]->is_read)
            await_source(wanted[i], deadline_ns);
    }
}

struct vm_sources *vm_sources_new(struct jobs *jobs, struct account *account)
{
    u64 now_ns = monotonic_ns();
    struct vm_sources sources = {.job = {.run = work, .account = account},
                                 .references = 1,
                                 .jobs = jobs,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .has_read = PTHREAD_COND_INITIALIZER,
                                 .made_ns = now_ns,
                                 .worked_ns = now_ns};
    return xmemdup(&sources, sizeof sources);
}

void vm_sources_start(struct vm_sources *sources, struct source_lister *lister)
{
    pthread_mutex_lock(&sources->lock);
    sources->lister = lister;
    pthread_mutex_unlock(&sources->lock);
    vm_sources_move(sources);
}

void vm_sources_move(struct vm_sources *sources)
{
    pthread_mutex_lock(&sources->lock);
    sources->must_find_files = true;
    sources->moved_ns = monotonic_ns();
    tend(sources, false);
    pthread_mutex_unlock(&sources->lock);
}

void vm_sources_end(struct vm_sources *sources)
{
    pthread_mutex_lock(&sources->lock);
    sources->ended_ns = monotonic_ns();
    tend(sources, false);
    pthread_mutex_unlock(&sources->lock);
}
