#include "daemon/store/watch_table.h"

#include "daemon/store/clock_table.h"

/* Every daemon rewrites `clock` as it starts. So if one that keeps no watch uses the store, the trigger takes back the
 * claim that nothing ran after `until_ns`. */
static const char tables[] =
    "CREATE TABLE IF NOT EXISTS watch (begun_ns INTEGER, until_ns INTEGER, ending INTEGER, expired_ns INTEGER);"
    "CREATE TABLE IF NOT EXISTS gaps (start_ns INTEGER, end_ns INTEGER, reason INTEGER, uid INTEGER);"
    "CREATE TRIGGER IF NOT EXISTS clock_rewritten AFTER DELETE ON clock BEGIN UPDATE watch SET ending = 0; END;"
    "DELETE FROM watch";
_Static_assert(GAP_UNKNOWN == 0, "the trigger spells it out");

void watch_table_save(struct database *database, const struct watch_state *state, bool with_gaps)
{
    database_run_script(database, tables);
    database_run(database, "INSERT INTO watch VALUES (?, ?, ?, ?)",
                 SQL_VALUES(SQL_INT(state->begun_ns), SQL_INT(state->until_ns), SQL_INT(state->ending),
                            SQL_INT(state->expired_ns)));
    if (!with_gaps)
        return;
    database_run(database, "DELETE FROM gaps", SQL_NO_VALUES);
    ARRAY_FOREACH (gap, &state->gaps)
        database_run(database, "INSERT INTO gaps VALUES (?, ?, ?, ?)",
                     SQL_VALUES(SQL_INT(gap->span.start_ns), SQL_INT(gap->span.end_ns), SQL_INT(gap->reason),
                                SQL_INT(gap->uid)));
}

/* A later release may have more reasons. */
static enum gap_reason column_reason(sqlite3_stmt *rows, int column)
{
    uint64_t reason = column_number(rows, column);
    return reason <= GAP_DROPPED ? (enum gap_reason)reason : GAP_UNKNOWN;
}

void watch_table_load(struct database *database, struct watch *watch)
{
    if (database_run(database, "SELECT count(*) FROM sqlite_schema WHERE name IN ('watch', 'gaps')", SQL_NO_VALUES) < 2)
        return;
    AUTO_ROWS sqlite3_stmt *row =
        database_query(database,
                       "SELECT begun_ns, until_ns, ending, expired_ns FROM watch WHERE begun_ns BETWEEN 1 AND until_ns"
                       " AND until_ns <= ?1 AND expired_ns BETWEEN 0 AND ?1",
                       SQL_VALUES(SQL_INT(MAX_STORED_TIME_NS)));
    if (!database_next(database, row))
        return;
    watch->state = (struct watch_state){.begun_ns = column_number(row, 0),
                                        .until_ns = column_number(row, 1),
                                        .ending = column_reason(row, 2),
                                        .expired_ns = column_number(row, 3),
                                        .revision = 1};
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database, "SELECT start_ns, end_ns, reason, uid FROM gaps WHERE start_ns > 0 AND end_ns <= ? ORDER BY rowid",
        SQL_VALUES(SQL_INT(MAX_STORED_TIME_NS)));
    while (database_next(database, rows))
        watch_add_gap(watch, (struct watch_gap){{column_number(rows, 0), column_number(rows, 1)},
                                                column_reason(rows, 2),
                                                (uint32_t)column_number(rows, 3)});
}
