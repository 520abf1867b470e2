#include "daemon/store/store.h"

#include "daemon/store/clock_table.h"
#include "daemon/store/segment_table.h"
#include "daemon/store/watch_table.h"
#include "util/text.h"

#include <errno.h>

enum {
    MIN_SEGMENTS = 8,
    MAX_SEGMENT_ENTRIES = 1 << 17, /* 22 minutes of a busy VM at 99 Hz, which decode in some milliseconds */
    USUAL_SAMPLE_BYTES = 8,
    PATIENCE_S = 120,
};

static void report(struct store_trouble *trouble, enum history_state state, const struct error *error)
{
    if (trouble->state != state || state == HISTORY_RECOVERED)
        log_warning("%s", error->message);
    *trouble = (struct store_trouble){state, *error};
}

/* Nothing that this code writes breaks a constraint in a sound database. */
static bool is_damage(int code)
{
    return code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_CONSTRAINT;
}

static void forget_database(struct store *store)
{
    database_close(&store->database);
    intake_restart(store->intake);
    watch_restart(&store->watch);
    store->generation++;
    store->saved_clock = store->saved_watch = 0;
}

static bool set_aside(struct store *store, const char *cause)
{
    forget_database(store);
    AUTO_FREE char *aside = store_file_set_aside(&store->file);
    if (!aside)
        return false;
    struct error error;
    error_set(&error, 0,
              "the store was damaged (%s), so history starts anew; the old store is kept as %s, which you may delete",
              cause, aside);
    report(&store->damage, HISTORY_RECOVERED, &error);
    return true;
}

static void report_failure(struct store *store, const struct database_failure *failure)
{
    store->failed_ns = monotonic_ns();
    struct error error;
    if (failure->code == SQLITE_FULL) {
        error_set(&error, 0, "the disk that holds %s is full, so new samples are not kept; make room there",
                  store->file.path);
        report(&store->failure, HISTORY_DISK_FULL, &error);
    } else {
        error_set(&error, 0, "cannot use %s (%s), so new samples are not kept; check the disk and the folder",
                  store->file.path, failure->message);
        report(&store->failure, HISTORY_FAILED, &error);
    }
}

static struct database_failure take_failure(struct store *store)
{
    struct database_failure failure = store->database.failure;
    store->database.failure.code = 0;
    return failure;
}

/* Fails only where store_file_open() does. */
static int open_database(struct store *store, struct error *error)
{
    int result = store_file_open(&store->file, &store->database, error);
    struct database_failure failure = take_failure(store);
    if (result == 0 && is_damage(failure.code) && set_aside(store, failure.message)) {
        result = store_file_open(&store->file, &store->database, error);
        failure = take_failure(store);
    }
    if (result == 0 && failure.code)
        report_failure(store, &failure);
    return result;
}

/* The rows of a database that is put back stay as they are, so open segments go on. */
static int put_back(struct store *store, struct error *error)
{
    int result = store_file_put_back(&store->file, &store->database, error);
    if (result == 0)
        log_warning("%s was removed, and has been written again from the daemon's open file", store->file.path);
    return result;
}

/* Until a removed database can be put back it stays in use, so that nothing is lost. */
void store_mend_files(struct store *store)
{
    struct error error;
    int result = store_file_reclaim(&store->file, &error);
    if (result == 0 && store_file_is_removed(&store->file, &store->database))
        result = put_back(store, &error);
    if (result == 0 && !store->database.connection)
        result = open_database(store, &error);
    if (result < 0)
        report(&store->misplacement, HISTORY_FAILED, &error);
    else
        store->misplacement.state = HISTORY_OK;
}

void store_mend(struct store *store)
{
    store_lock(store, NULL);
    store_mend_files(store);
    store_unlock(store, NULL);
}

struct store_trouble store_stoppage(struct store *store)
{
    pthread_mutex_lock(&store->stoppage_lock);
    struct store_trouble stoppage = store->stoppage;
    pthread_mutex_unlock(&store->stoppage_lock);
    return stoppage;
}

struct database *store_lock(struct store *store, uint64_t *generation)
{
    pthread_mutex_lock(&store->lock);
    if (generation && !*generation)
        *generation = store->generation;
    if (generation && *generation != store->generation)
        database_fail(&store->database, SQLITE_ABORT, "the store has just been replaced");
    return &store->database;
}

int store_unlock(struct store *store, struct error *error)
{
    struct database_failure failure = take_failure(store);
    if (is_damage(failure.code) && set_aside(store, failure.message))
        store_mend_files(store);
    else if (failure.code && failure.code != SQLITE_ABORT)
        report_failure(store, &failure);
    pthread_mutex_lock(&store->stoppage_lock);
    store->stoppage = store->misplacement.state != HISTORY_OK ? store->misplacement : store->failure;
    pthread_mutex_unlock(&store->stoppage_lock);
    pthread_mutex_unlock(&store->lock);
    if (!failure.code)
        return 0;
    return error_set(error, -EIO, "cannot read history: %s; `st-spyctl status` tells more", failure.message);
}

void store_note_damaged_samples(struct store *store)
{
    struct error error;
    error_set(&error, 0, "some samples in %s are damaged, and profiles leave them out; check the disk",
              store->file.path);
    pthread_mutex_lock(&store->lock);
    report(&store->damage, HISTORY_DAMAGED, &error);
    pthread_mutex_unlock(&store->lock);
}

struct room store_measure_room(struct store *store)
{
    struct disk_usage usage = store_file_usage(&store->file, &store->database);
    struct room room = store->room = room_for(store->max_bytes, &usage);
    uint64_t entries = room.limit_bytes / MIN_SEGMENTS / USUAL_SAMPLE_BYTES + 1;
    intake_limit_size(store->intake, entries < MAX_SEGMENT_ENTRIES ? entries : MAX_SEGMENT_ENTRIES, room.segment_bytes);
    /* Then the next transaction begins at the log's start, in room that it already has. */
    if (room.is_set_by_disk && usage.free_bytes < room.limit_bytes - room.database_bytes + room.segment_bytes &&
        store->database.connection)
        sqlite3_wal_checkpoint(store->database.connection, NULL);
    return room;
}

static int check_options(const struct history_options *options, struct error *error)
{
    if (options->rate_hz < 1 || options->rate_hz > PROFILE_MAX_RATE_HZ)
        return error_set(error, -EINVAL, "--rate must be from 1 to %d", PROFILE_MAX_RATE_HZ);
    if (options->retention_ns < NS_PER_S)
        return error_set(error, -EINVAL, "--retention must be at least 1s");
    if (options->max_bytes < HISTORY_MIN_BYTES)
        return error_set(error, -EINVAL, "--max-store must be at least %dMiB", HISTORY_MIN_BYTES >> 20);
    if (options->labels && strlen(options->labels) >= HISTORY_LABELS_SIZE)
        return error_set(error, -EINVAL, "the labels together must be shorter than %d bytes", HISTORY_LABELS_SIZE);
    return 0;
}

/* Retention works on whole segments, so each must be small beside --retention. store_measure_room() limits its size. */
static struct segment_limits segment_limits_for(const struct history_options *options)
{
    uint64_t span_ns = options->retention_ns / MIN_SEGMENTS;
    uint64_t time_unit_ns = NS_PER_MS;
    while (time_unit_ns * options->rate_hz > NS_PER_S / 5)
        time_unit_ns /= 10;
    return (struct segment_limits){
        .time_unit_ns = time_unit_ns,
        .span_ns = span_ns < SEGMENT_MAX_SPAN_NS ? span_ns : SEGMENT_MAX_SPAN_NS,
    };
}

static void free_store(struct store *store)
{
    store_file_close(&store->database);
    store_file_release(&store->file);
    intake_free(store->intake);
    watch_destroy(&store->watch);
    block_packer_free(store->packer);
    pthread_mutex_destroy(&store->lock);
    pthread_mutex_destroy(&store->stoppage_lock);
    free(store);
}

static void resume(struct store *store, struct database *database)
{
    struct watch_state *watch = &store->watch.state;
    watch_table_load(database, &store->watch);
    uint64_t begun_ns = clock_table_resume(database, watch->until_ns);
    /* A store that earlier daemons used without a watch does not say when they ran, and nor does an unreadable one. */
    if (!watch->until_ns) {
        watch->begun_ns = watch->until_ns = database->connection && !database->failure.code ? begun_ns : 1;
        watch->ending = GAP_UNKNOWN;
    }
}

int store_open(struct store **opened, const struct history_options *options, struct error *error)
{
    int result = check_options(options, error);
    if (result < 0)
        return result;
    struct segment_limits limits = segment_limits_for(options);
    struct store *store = xcalloc(1, sizeof *store);
    watch_init(&store->watch);
    store->intake = intake_new(&limits, &store->watch);
    store->rate_hz = options->rate_hz;
    store->retention_ns = options->retention_ns;
    store->max_bytes = options->max_bytes;
    store->segment_span_ns = limits.span_ns;
    text_copy_clean(store->labels, sizeof store->labels, options->labels ?: "");
    pthread_mutex_init(&store->lock, NULL);
    pthread_mutex_init(&store->stoppage_lock, NULL);
    store->packer = block_packer_new();
    store->generation = 1;
    store->patience_ns = PATIENCE_S * NS_PER_S;

    result = store_file_claim(&store->file, options->state_dir, error);
    if (result == 0)
        result = open_database(store, error);
    if (result < 0) {
        free_store(store);
        return result;
    }
    resume(store, store_lock(store, NULL));
    bool is_moved_out = store_file_is_removed(&store->file, &store->database);
    store_unlock(store, NULL);
    while (is_moved_out && store_shrink(store))
        continue;
    store_flush(store); /* gives an end to the last daemon's VMs */
    *opened = store;
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    intake_end_segment(store->intake, 0);
    watch_stop(&store->watch);
    store_flush(store);
    free_store(store);
}
