#include "daemon/host/stated_limits.h"
#include "daemon/store/merge.h"
#include "daemon/store/store.h"

static uint64_t earlier(uint64_t a_ns, uint64_t b_ns)
{
    return !a_ns || (b_ns && b_ns < a_ns) ? b_ns : a_ns;
}

static uint64_t later(uint64_t a_ns, uint64_t b_ns)
{
    return a_ns > b_ns ? a_ns : b_ns;
}

static uint64_t first_start(struct database *database, uint64_t uid, uint64_t level, uint64_t from_ns)
{
    return database_run(database,
                        "SELECT start_ns FROM segments WHERE uid = ? AND level = ? AND kind = 0 AND samples > 0"
                        " AND end_ns > ? ORDER BY start_ns LIMIT 1",
                        SQL_VALUES(SQL_INT(uid), SQL_INT(level), SQL_INT(from_ns)));
}

/* Segments of several VMs overlap, so the last to start need not be the last to end. */
static uint64_t last_end(struct database *database, uint64_t uid, uint64_t level)
{
    return database_run(database,
                        "SELECT max(end_ns) FROM (SELECT end_ns FROM segments WHERE uid = ? AND level = ? AND kind = 0"
                        " ORDER BY start_ns DESC LIMIT ?)",
                        SQL_VALUES(SQL_INT(uid), SQL_INT(level), SQL_INT(LIMIT_VMS)));
}

static void add_stored(struct database *database, uint32_t uid, uint64_t from_ns, struct history_status *status)
{
    uint64_t merged_until_ns = 0;
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database, "SELECT uid, level, bytes, samples FROM usage WHERE ? OR uid = ?",
                       SQL_VALUES(SQL_INT(uid == ALL_USERS), SQL_INT(uid)));
    while (database_next(database, rows)) {
        uint64_t user = column_number(rows, 0), level = column_number(rows, 1), samples = column_number(rows, 3);
        status->used_bytes += column_number(rows, 2);
        status->samples += samples;
        if (!samples)
            continue;
        uint64_t start_ns = first_start(database, user, level, from_ns);
        status->oldest_ns = earlier(status->oldest_ns, start_ns);
        if (level == LEVEL_EXACT)
            status->oldest_exact_ns = earlier(status->oldest_exact_ns, start_ns);
        else
            merged_until_ns = later(merged_until_ns, last_end(database, user, level));
    }
    if (status->oldest_ns)
        status->oldest_ns = later(status->oldest_ns, from_ns);
    if (status->oldest_exact_ns)
        status->oldest_exact_ns = later(later(status->oldest_exact_ns, merged_until_ns), from_ns);
}

void store_status(struct store *store, uint32_t uid, uint64_t from_ns, struct history_status *status)
{
    struct database *database = store_lock(store, NULL);
    struct intake_status intake = intake_status(store->intake, uid);
    *status = (struct history_status){
        .max_bytes = store->max_bytes,
        .limit_bytes = store->room.limit_bytes,
        .retention_ns = store->retention_ns,
        .dropped_samples = intake.dropped.samples,
    };
    if (store->failure.state == HISTORY_OK) {
        status->samples = intake.queued.samples;
        status->oldest_ns = status->oldest_exact_ns = intake.queued.start_ns;
    }
    add_stored(database, uid, from_ns, status);
    store_unlock(store, NULL);

    /* Reading may itself have found damage. */
    store_lock(store, NULL);
    struct store_trouble stoppage = store_stoppage(store);
    const struct store_trouble *trouble = stoppage.state != HISTORY_OK ? &stoppage : &store->damage;
    status->state = trouble->state;
    status->error = trouble->error;
    status->file_bytes = store_file_size(&store->file);
    store_unlock(store, NULL);
}
