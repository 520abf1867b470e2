#include "daemon/store/database.h"

#include "util/text.h"

#include <errno.h>
#include <stdio.h>

void database_fail(struct database *database, int code, const char *message)
{
    if (database->failure.code)
        return;
    database->failure.code = code;
    text_copy_clean(database->failure.message, sizeof database->failure.message, message);
}

static bool check(struct database *database, int result)
{
    int code = result & 0xff;
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return true;
    /* SQLite reports a full disk only if write() says ENOSPC, so the other ways to run out of room are mapped here. */
    int cause = code == SQLITE_IOERR || code == SQLITE_CANTOPEN ? sqlite3_system_errno(database->connection) : 0;
    if (cause == ENOSPC || cause == EDQUOT || cause == EFBIG)
        code = SQLITE_FULL;
    database_fail(database, code, sqlite3_errmsg(database->connection));
    return false;
}

void database_open(struct database *database, const char *path)
{
    if (!check(database,
               sqlite3_open_v2(path, &database->connection, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL)))
        return;
    /* A store that turns out to be newer or damaged must stay as it was found. */
    sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* Exclusive locking avoids SQLite's shared-memory file, whose pages can raise SIGBUS on a full disk. */
    database_run_script(database, "PRAGMA locking_mode = EXCLUSIVE");
}

void database_close(struct database *database)
{
    MAP_FOREACH (entry, &database->statements)
        sqlite3_finalize(entry->pointer);
    map_free(&database->statements);
    sqlite3_close(database->connection);
    database->connection = NULL;
}

void database_copy(struct database *to, struct database *from)
{
    if (to->failure.code)
        return;
    sqlite3_backup *backup = sqlite3_backup_init(to->connection, "main", from->connection, "main");
    int result = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(to->connection);
    sqlite3_backup_finish(backup);
    check(to, result);
}

static int bind_value(sqlite3_stmt *statement, int index, const struct sql_value *value)
{
    if (value->type == SQLITE_INTEGER)
        return sqlite3_bind_int64(statement, index,
                                  value->is_signed || value->number < INT64_MAX ? (int64_t)value->number : INT64_MAX);
    if (value->type == SQLITE_TEXT)
        return sqlite3_bind_text(statement, index, value->bytes, -1, SQLITE_STATIC);
    return sqlite3_bind_blob64(statement, index, value->bytes ?: "", value->number, SQLITE_STATIC);
}

sqlite3_stmt *database_query(struct database *database, const char *sql, const struct sql_value *values, size_t count)
{
    if (database->failure.code || !database->connection)
        return NULL;
    sqlite3_stmt *statement = map_get_pointer(&database->statements, (uintptr_t)sql);
    if (!statement) {
        int result = sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);
        /* The statements are constants, so a table or column that is missing is the file's fault. */
        if (!check(database, result == SQLITE_ERROR ? SQLITE_CORRUPT : result))
            return NULL;
        map_put_pointer(&database->statements, (uintptr_t)sql, statement);
    }
    for (size_t i = 0; i < count; i++) {
        if (!check(database, bind_value(statement, (int)i + 1, &values[i])))
            return NULL;
    }
    return statement;
}

bool database_next(struct database *database, sqlite3_stmt *rows)
{
    if (!rows || database->failure.code)
        return false;
    int result = sqlite3_step(rows);
    return check(database, result) && result == SQLITE_ROW;
}

uint64_t database_run(struct database *database, const char *sql, const struct sql_value *values, size_t count)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(database, sql, values, count);
    if (!database_next(database, rows))
        return 0;
    uint64_t result = column_number(rows, 0);
    while (database_next(database, rows))
        continue;
    return result;
}

void database_run_script(struct database *database, const char *sql)
{
    if (!database->failure.code && database->connection)
        check(database, sqlite3_exec(database->connection, sql, NULL, NULL, NULL));
}

void database_begin(struct database *database)
{
    database_run(database, "BEGIN", SQL_NO_VALUES);
}

bool database_end(struct database *database)
{
    database_run(database, "COMMIT", SQL_NO_VALUES);
    if (database->connection && !sqlite3_get_autocommit(database->connection))
        sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    return database->connection && !database->failure.code;
}

uint64_t column_number(sqlite3_stmt *rows, int column)
{
    return sqlite3_column_int64(rows, column);
}

void column_append(sqlite3_stmt *rows, int column, struct buffer *bytes)
{
    const void *blob = sqlite3_column_blob(rows, column);
    buffer_append(bytes, blob, sqlite3_column_bytes(rows, column));
}

void column_copy_text(sqlite3_stmt *rows, int column, char *field, size_t field_size)
{
    text_copy_clean(field, field_size, (const char *)sqlite3_column_text(rows, column) ?: "");
}
