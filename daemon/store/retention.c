/* Decides what is merged or dropped, and when. Room is always taken from the user who has the most, so nobody falls
 * below an equal share because of another. Within that user's part, exact samples keep up to a half and minute windows
 * up to a quarter; the oldest move on to the next level, and only the coarsest are dropped. Dumps that were asked for
 * keep up to an eighth, whatever their age. */
#include "daemon/store/counter_table.h"
#include "daemon/store/schema.h"
#include "daemon/store/store.h"

#include <inttypes.h>

struct user_usage {
    uint32_t uid;
    uint64_t level_bytes[LEVEL_COUNT], asked_bytes, vm_bytes;
};

struct step {
    enum {
        STEP_NONE,
        STEP_MERGE,
        STEP_MERGE_COUNTERS,
        STEP_DROP_SEGMENT,
        STEP_DROP_VM,
    } action;
    int64_t row;
    enum segment_level level; /* to merge into */
};

static uint64_t free_pages(struct database *database)
{
    return database_run(database, "PRAGMA freelist_count", SQL_NO_VALUES);
}

static uint64_t all_pages(struct database *database)
{
    return database_run(database, "PRAGMA page_count", SQL_NO_VALUES);
}

uint64_t store_used_bytes(struct database *database)
{
    uint64_t all = all_pages(database), spare = free_pages(database);
    return all > spare ? (all - spare) * SCHEMA_PAGE_SIZE : 0;
}

/* Returns the bytes of what it deleted, or 0. */
static uint64_t expire_one(struct database *database, uint64_t cutoff_ns)
{
    return database_run(
               database,
               "DELETE FROM segments WHERE row = (SELECT row FROM segments WHERE start_ns < ?1 AND end_ns <= ?1)"
               " RETURNING max(bytes, 4096)",
               SQL_VALUES(SQL_INT(cutoff_ns)))
               ?: database_run(database,
                               "DELETE FROM vms WHERE row = (SELECT row FROM vms WHERE ended_ns > 0 AND ended_ns < ?)"
                               " RETURNING max(bytes, 4096)",
                               SQL_VALUES(SQL_INT(cutoff_ns)));
}

/* Deleting changes pages too, so it goes in parts that fit into the log. */
void store_expire(struct store *store, uint64_t cutoff_ns)
{
    watch_expire(&store->watch, cutoff_ns);
    for (uint64_t bytes = 1; bytes;) {
        struct database *database = store_lock(store, NULL);
        database_begin(database);
        for (uint64_t sum = 0; sum < store->room.write_bytes && (bytes = expire_one(database, cutoff_ns));)
            sum += bytes;
        database_end(database);
        if (store_unlock(store, NULL) < 0)
            return;
    }
}

static struct user_usage read_usage(struct database *database, uint32_t uid)
{
    struct user_usage usage = {.uid = uid};
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database, "SELECT level, bytes FROM usage WHERE uid = ?", SQL_VALUES(SQL_INT(uid)));
    while (database_next(database, rows)) {
        uint64_t level = column_number(rows, 0);
        /* Texts go with the segments that use them, so they have no say in what goes next. */
        if (level == USAGE_OF_TEXTS)
            continue;
        uint64_t *others = level == LEVEL_ASKED_DUMPS ? &usage.asked_bytes : &usage.vm_bytes;
        *(level < LEVEL_COUNT ? &usage.level_bytes[level] : others) += column_number(rows, 1);
    }
    return usage;
}

static struct step step_for_level(struct database *database, uint32_t uid, enum segment_level level)
{
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database, "SELECT row, kind FROM segments WHERE uid = ? AND level = ? ORDER BY start_ns LIMIT 1",
                       SQL_VALUES(SQL_INT(uid), SQL_INT(level)));
    if (!database_next(database, rows))
        return (struct step){STEP_NONE, 0, level};
    struct step step = {STEP_DROP_SEGMENT, sqlite3_column_int64(rows, 0), level + 1};
    if (level < LEVEL_COARSE && column_number(rows, 1) == SEGMENT_SAMPLES)
        step.action = STEP_MERGE;
    else if (level < LEVEL_COARSE && column_number(rows, 1) == SEGMENT_COUNTERS)
        step.action = STEP_MERGE_COUNTERS;
    return step;
}

static struct step step_for_user(struct database *database, const struct user_usage *usage)
{
    const uint64_t *bytes = usage->level_bytes;
    uint64_t segment_bytes = bytes[LEVEL_EXACT] + bytes[LEVEL_MINUTES] + bytes[LEVEL_COARSE];
    if (usage->asked_bytes > (usage->asked_bytes + segment_bytes + usage->vm_bytes) / 8)
        return (struct step){.action = STEP_DROP_SEGMENT, .row = store_least_needed_dump(database, usage->uid)};
    /* Where VMs come and go and leave few samples, merging would not help. */
    if (usage->vm_bytes > segment_bytes) {
        uint64_t row =
            database_run(database,
                         "SELECT row FROM vms WHERE ended_ns > 0 AND uid = ?1 AND row NOT IN"
                         " (SELECT vm FROM segments WHERE uid = ?1 AND level = ?2) ORDER BY ended_ns LIMIT 1",
                         SQL_VALUES(SQL_INT(usage->uid), SQL_INT(LEVEL_ASKED_DUMPS)));
        if (row)
            return (struct step){.action = STEP_DROP_VM, .row = (int64_t)row};
    }
    enum segment_level level = bytes[LEVEL_EXACT] > segment_bytes / 2     ? LEVEL_EXACT
                               : bytes[LEVEL_MINUTES] > segment_bytes / 4 ? LEVEL_MINUTES
                                                                          : LEVEL_COARSE;
    return step_for_level(database, usage->uid, level);
}

static struct step choose_step(struct database *database)
{
    struct step step = {.action = STEP_NONE};
    AUTO_ROWS sqlite3_stmt *users =
        database_query(database, "SELECT uid FROM usage GROUP BY uid ORDER BY sum(bytes) DESC", SQL_NO_VALUES);
    while (step.action == STEP_NONE && database_next(database, users)) {
        struct user_usage usage = read_usage(database, column_number(users, 0));
        step = step_for_user(database, &usage);
    }
    return step;
}

static int merge(struct store *store, uint64_t *generation, const struct step *step)
{
    struct packed_blocks blocks;
    struct merged_segment merged;
    segment_table_load(store_lock(store, generation), step->row, UINT64_MAX, &blocks);
    int result = store_unlock(store, NULL);
    if (!merge_segment(&blocks, step->level, &merged))
        store_note_damaged_samples(store);
    packed_blocks_free(&blocks);
    if (result == 0) {
        struct database *database = store_lock(store, generation);
        database_begin(database);
        segment_table_replace(database, step->row, step->level, &merged);
        database_end(database);
        result = store_unlock(store, NULL);
    }
    merged_segment_free(&merged);
    return result;
}

static int merge_counters(struct store *store, uint64_t *generation, const struct step *step)
{
    struct database *database = store_lock(store, generation);
    database_begin(database);
    counter_table_merge(database, step->row, step->level);
    database_end(database);
    return store_unlock(store, NULL);
}

/* The span of the samples that the step drops. */
static struct watch_gap gap_left_by(struct database *database, const struct step *step)
{
    AUTO_ROWS sqlite3_stmt *row = database_query(
        database,
        step->action == STEP_DROP_VM ? "SELECT min(start_ns), max(end_ns), uid FROM segments WHERE vm = ? AND kind = 0"
                                       " AND uid = (SELECT uid FROM vms WHERE vms.row = segments.vm)"
                                     : "SELECT start_ns, end_ns, uid FROM segments WHERE row = ? AND kind = 0",
        SQL_VALUES(SQL_INT(step->row)));
    if (!database_next(database, row))
        return (struct watch_gap){0};
    return (struct watch_gap){{column_number(row, 0), column_number(row, 1)}, GAP_DROPPED, column_number(row, 2)};
}

static int drop(struct store *store, uint64_t *generation, const struct step *step)
{
    struct database *database = store_lock(store, generation);
    struct watch_gap gap = gap_left_by(database, step);
    database_begin(database);
    if (step->action == STEP_DROP_SEGMENT) {
        uint64_t vm =
            database_run(database, "DELETE FROM segments WHERE row = ? RETURNING vm", SQL_VALUES(SQL_INT(step->row)));
        vm_table_note_loss(database, (int64_t)vm, gap.span.end_ns);
        database_run(
            database,
            "DELETE FROM vms WHERE row = ?1 AND ended_ns > 0 AND NOT EXISTS (SELECT 1 FROM segments WHERE vm = ?1)",
            SQL_VALUES(SQL_INT(vm)));
    } else {
        database_run(database, "DELETE FROM vms WHERE row = ?", SQL_VALUES(SQL_INT(step->row)));
    }
    if (database_end(database))
        watch_add_gap(&store->watch, gap);
    return store_unlock(store, NULL);
}

/* A merged segment passes through the log. One from a time of more room may never fit there. */
static bool is_too_large_to_merge(struct store *store, int64_t row)
{
    uint64_t bytes =
        database_run(&store->database, "SELECT bytes FROM segments WHERE row = ?", SQL_VALUES(SQL_INT(row)));
    struct disk_usage usage = store_file_usage(&store->file, &store->database);
    return usage.disk_bytes && bytes > 2 * store->room.segment_bytes &&
           bytes + bytes / 8 > usage.free_bytes + usage.log_bytes;
}

bool store_free_one(struct store *store)
{
    uint64_t generation = 0;
    struct step step = choose_step(store_lock(store, &generation));
    if (step.action == STEP_MERGE && is_too_large_to_merge(store, step.row))
        step.action = STEP_DROP_SEGMENT;
    if (step.action == STEP_MERGE || step.action == STEP_DROP_SEGMENT)
        store_finish_segment(store, step.row);
    if (store_unlock(store, NULL) < 0 || step.action == STEP_NONE)
        return false;
    if (step.action == STEP_MERGE_COUNTERS)
        return merge_counters(store, &generation, &step) == 0;
    return (step.action == STEP_MERGE ? merge(store, &generation, &step) : drop(store, &generation, &step)) == 0;
}

/* New blocks fill free pages, so a few are worth keeping, and all where the disk is short of room. Returns whether it
 * gave any back to the file system. */
static bool release_pages(struct database *database, const struct room *room)
{
    uint64_t spare = free_pages(database), all = all_pages(database);
    if (!spare || (all * SCHEMA_PAGE_SIZE <= room->database_bytes && (spare < all / 4 || room->is_set_by_disk)))
        return false;
    /* Moving a page changes up to three others. */
    uint64_t pages = room->write_bytes / SCHEMA_PAGE_SIZE / 4, excess = all - room->database_bytes / SCHEMA_PAGE_SIZE;
    AUTO_FREE char *vacuum =
        xasprintf("PRAGMA incremental_vacuum(%" PRIu64 ")", room->is_set_by_disk && excess < pages ? excess : pages);
    database_run_script(database, vacuum);
    database_run(database, "PRAGMA wal_checkpoint(TRUNCATE)", SQL_NO_VALUES);
    return free_pages(database) < spare;
}

bool store_shrink(struct store *store)
{
    struct database *database = store_lock(store, NULL);
    struct room room = store_measure_room(store);
    /* Some room stays free, so that an ordinary flush, and the query that waits for it, need not make any. */
    bool is_full = store_used_bytes(database) + room.write_bytes / 2 > room.database_bytes;
    if (is_full && room.is_set_by_disk && !store->has_told_of_disk) {
        log_warning("the disk that holds %s has less room than --max-store, so old samples make way sooner",
                    store->file.path);
        store->has_told_of_disk = true;
    }
    if (store_unlock(store, NULL) < 0)
        return false;
    if (is_full && store_free_one(store))
        return true;
    bool has_released = release_pages(store_lock(store, NULL), &room);
    return store_unlock(store, NULL) == 0 && has_released;
}
