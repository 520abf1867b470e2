#include "daemon/store/clock_table.h"

/* The first release lacks these tables, and passes over them. They are made here, and not with the others, so that its
 * store can be read on a full disk. */
static const char tables[] =
    "CREATE TABLE IF NOT EXISTS clock (boot_id TEXT, base_ns INTEGER, suspended_ns INTEGER);"
    "CREATE TABLE IF NOT EXISTS eras (start_ns INTEGER, end_ns INTEGER, offset_ns INTEGER, follows_pause INTEGER);"
    "DELETE FROM clock; DELETE FROM eras";

void clock_table_save(struct database *database)
{
    AUTO_FREE struct clock_state *clock = clock_copy();
    database_run_script(database, tables);
    database_run(database, "INSERT INTO clock VALUES (?, ?, ?)",
                 SQL_VALUES(SQL_TEXT(clock->boot_id), SQL_SIGNED(clock->base_ns), SQL_SIGNED(clock->suspended_ns)));
    for (const struct era *era = clock->map.eras; era < clock->map.eras + clock->map.count; era++)
        database_run(database, "INSERT INTO eras VALUES (?, ?, ?, ?)",
                     SQL_VALUES(SQL_INT(era->start_ns), SQL_INT(era->end_ns), SQL_SIGNED(era->offset_ns),
                                SQL_INT(era->follows_pause)));
}

static void load(struct database *database, struct clock_state *clock)
{
    AUTO_ROWS sqlite3_stmt *row =
        database_query(database, "SELECT boot_id, base_ns, suspended_ns FROM clock", SQL_NO_VALUES);
    if (database_next(database, row)) {
        column_copy_text(row, 0, clock->boot_id, sizeof clock->boot_id);
        clock->base_ns = column_number(row, 1);
        clock->suspended_ns = column_number(row, 2);
    }
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database,
                       "SELECT start_ns, end_ns, offset_ns, follows_pause FROM eras WHERE start_ns BETWEEN 0 AND ?1"
                       " AND end_ns BETWEEN 0 AND ?1 AND offset_ns BETWEEN -?1 AND ?1 ORDER BY rowid",
                       SQL_VALUES(SQL_INT(MAX_STORED_TIME_NS)));
    for (uint64_t end_ns = 0; database_next(database, rows); end_ns = column_number(rows, 1))
        clock_map_begin_era(&clock->map, end_ns,
                            (struct era){.start_ns = column_number(rows, 0),
                                         .offset_ns = sqlite3_column_int64(rows, 2),
                                         .follows_pause = column_number(rows, 3)});
}

/* Segments overlap, so the last to start need not be the last to end. Reading all would delay the start. */
static uint64_t last_moment(struct database *database)
{
    return database_run(
        database,
        "SELECT max(time_ns) FROM (SELECT seen_ns AS time_ns FROM vms UNION ALL SELECT end_ns FROM"
        " (SELECT end_ns FROM segments ORDER BY start_ns DESC LIMIT 4096)) WHERE time_ns BETWEEN 0 AND ?",
        SQL_VALUES(SQL_INT(MAX_STORED_TIME_NS)));
}

uint64_t clock_table_resume(struct database *database, uint64_t watched_ns)
{
    AUTO_FREE struct clock_state *clock = xcalloc(1, sizeof *clock);
    if (database_run(database, "SELECT count(*) FROM sqlite_schema WHERE name = 'eras'", SQL_NO_VALUES))
        load(database, clock);
    uint64_t last_ns = later_of(last_moment(database), watched_ns);
    /* The first release stored Unix time. */
    if (!clock->map.count && last_ns) {
        uint64_t first_ns = database_run(database, "SELECT min(started_ns) FROM vms", SQL_NO_VALUES);
        *clock->boot_id = '\0';
        clock_map_begin_era(&clock->map, 0, (struct era){.start_ns = first_ns < last_ns ? first_ns : last_ns});
    }
    if (clock->map.count)
        clock_resume(clock, last_ns);
    return clock->map.eras[0].start_ns;
}
