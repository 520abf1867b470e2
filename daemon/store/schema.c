#include "daemon/store/schema.h"

/* Without a sync at each commit, a killed process loses nothing, and a power cut loses the log's last 32 pages. */
static const char settings[] = "PRAGMA journal_mode = WAL;"
                               "PRAGMA synchronous = NORMAL;"
                               "PRAGMA wal_autocheckpoint = 32;"
                               "PRAGMA journal_size_limit = 49152;"
                               "PRAGMA cache_size = -1024;"
                               "PRAGMA temp_store = MEMORY;"
                               "PRAGMA secure_delete = FAST;"
                               "PRAGMA cell_size_check = ON;";

static const char tables[] =
    "CREATE TABLE vms (row INTEGER PRIMARY KEY AUTOINCREMENT, bytes INTEGER, seen_ns INTEGER, id TEXT UNIQUE,"
    " uid INTEGER, started_ns INTEGER, ended_ns INTEGER, pid INTEGER, inner_pid INTEGER, pid_namespace INTEGER,"
    " vm_ancestor INTEGER, status INTEGER, is_stand_in INTEGER, taken INTEGER, lost INTEGER, incomplete INTEGER,"
    " truncated INTEGER, reason TEXT, user TEXT, image TEXT, executable TEXT, command_line TEXT, container TEXT,"
    " vm_version TEXT, labels TEXT, daemon_labels TEXT, ancestors TEXT);"
    "CREATE INDEX vms_by_end ON vms (ended_ns);"

    "CREATE TABLE segments (row INTEGER PRIMARY KEY AUTOINCREMENT, kind INTEGER, vm INTEGER, uid INTEGER,"
    " level INTEGER, rate_hz INTEGER, start_ns INTEGER, end_ns INTEGER, samples INTEGER, bytes INTEGER, activity BLOB);"
    "CREATE INDEX segments_by_time ON segments (start_ns);"
    "CREATE INDEX segments_by_user ON segments (uid, level, start_ns);"
    "CREATE INDEX segments_by_vm ON segments (vm);"

    "CREATE TABLE blocks (segment INTEGER, sequence INTEGER, start_ns INTEGER, end_ns INTEGER, samples INTEGER,"
    " activity BLOB, names BLOB, data BLOB, UNIQUE (segment, sequence));"

    "CREATE TABLE usage (uid INTEGER, level INTEGER, bytes INTEGER, samples INTEGER, PRIMARY KEY (uid, level))"
    " WITHOUT ROWID;";

/* Triggers keep `usage` in step, so that status and retention never add up whole tables. */
#define ADD_USAGE(uid, level, bytes, samples)                                                                          \
    " INSERT INTO usage VALUES (" uid ", " level ", " bytes ", " samples ") ON CONFLICT DO UPDATE"                     \
    " SET bytes = bytes + excluded.bytes, samples = samples + excluded.samples;"
#define ADD_SEGMENT ADD_USAGE("new.uid", "new.level", "new.bytes", "new.samples")
#define REMOVE_SEGMENT ADD_USAGE("old.uid", "old.level", "-old.bytes", "-old.samples")
#define ADD_VM ADD_USAGE("new.uid", "100", "new.bytes", "0")
#define REMOVE_VM ADD_USAGE("old.uid", "100", "-old.bytes", "0")
#define ADD_BATCH ADD_USAGE("new.uid", "101", "new.bytes", "0")
#define REMOVE_BATCH ADD_USAGE("old.uid", "101", "-old.bytes", "0")
_Static_assert(USAGE_OF_VMS == 100 && USAGE_OF_TEXTS == 101, "the triggers spell them out");

static const char triggers[] =
    "CREATE TRIGGER vm_added AFTER INSERT ON vms BEGIN" ADD_VM " END;"
    "CREATE TRIGGER vm_changed AFTER UPDATE ON vms BEGIN" REMOVE_VM ADD_VM " END;"
    "CREATE TRIGGER vm_removed AFTER DELETE ON vms BEGIN" REMOVE_VM " DELETE FROM segments WHERE vm = old.row; END;"
    "CREATE TRIGGER segment_added AFTER INSERT ON segments BEGIN" ADD_SEGMENT " END;"
    "CREATE TRIGGER segment_changed AFTER UPDATE ON segments BEGIN" REMOVE_SEGMENT ADD_SEGMENT " END;"
    "CREATE TRIGGER segment_removed AFTER DELETE ON segments BEGIN" REMOVE_SEGMENT
    " DELETE FROM blocks WHERE segment = old.row; END;";

/* With triggers, even a release that does not know these tables counts and drops their rows. */
static const char detail_tables[] =
    "ALTER TABLE segments ADD COLUMN detail_bytes INTEGER;"
    "CREATE TABLE lines (row INTEGER PRIMARY KEY, data BLOB);"
    "CREATE TABLE text_batches (row INTEGER PRIMARY KEY AUTOINCREMENT, uid INTEGER, begun_ns INTEGER, bytes INTEGER,"
    " data BLOB);"
    "CREATE TABLE texts (uid INTEGER, key INTEGER, batch INTEGER, position INTEGER, PRIMARY KEY (uid, key, batch))"
    " WITHOUT ROWID;"
    "CREATE INDEX texts_by_batch ON texts (batch);"
    "CREATE TABLE text_uses (segment INTEGER, batch INTEGER, PRIMARY KEY (segment, batch)) WITHOUT ROWID;"
    "CREATE INDEX text_uses_by_batch ON text_uses (batch);"

    "CREATE TRIGGER details_removed AFTER DELETE ON segments BEGIN DELETE FROM text_uses WHERE segment = old.row;"
    " DELETE FROM lines WHERE " LINES_OF(
        "old.row") "; END;"
                   "CREATE TRIGGER use_removed AFTER DELETE ON text_uses BEGIN DELETE FROM text_batches WHERE row = "
                   "old.batch"
                   " AND NOT EXISTS (SELECT 1 FROM text_uses WHERE batch = old.batch); END;"
                   "CREATE TRIGGER batch_changed AFTER UPDATE ON text_batches BEGIN" REMOVE_BATCH ADD_BATCH " END;"
                   "CREATE TRIGGER batch_removed AFTER DELETE ON text_batches BEGIN" REMOVE_BATCH
                   " DELETE FROM texts WHERE batch = old.row; END;";

bool schema_has_details(struct database *database)
{
    return database_run(database, "SELECT count(*) FROM sqlite_schema WHERE name = 'lines'", SQL_NO_VALUES);
}

void schema_add_details(struct database *database)
{
    if (!schema_has_details(database))
        database_run_script(database, detail_tables);
}

/* Columns of `vms` that came after the first release. They may be NULL, so they need no new version. */
static void add_later_columns(struct database *database)
{
    static const struct {
        const char *name, *type;
    } columns[] = {{"vm_family", "TEXT"}, {"dialect", "TEXT"}, {"former_images", "TEXT"}, {"whole_from_ns", "INTEGER"}};
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        AUTO_FREE char *addition = xasprintf("ALTER TABLE vms ADD COLUMN %s %s", columns[i].name, columns[i].type);
        if (!database_run(database, "SELECT count(*) FROM pragma_table_info('vms') WHERE name = ?",
                          SQL_VALUES(SQL_TEXT(columns[i].name))))
            database_run_script(database, addition);
    }
}

void schema_prepare(struct database *database, bool is_empty)
{
    if (is_empty) {
        AUTO_FREE char *layout = xasprintf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", SCHEMA_PAGE_SIZE);
        AUTO_FREE char *identity =
            xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d", SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
        database_run_script(database, layout);
        database_begin(database);
        database_run_script(database, identity);
        database_run_script(database, tables);
        database_run_script(database, triggers);
        database_end(database);
    }
    database_run_script(database, settings);
    add_later_columns(database);
}
