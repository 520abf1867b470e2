/* One SQLite connection, with cached statements and a sticky failure: after the first failure, every call does nothing
 * and finds no rows, so that a caller can run many statements and check once. It has no lock of its own. */
#pragma once

#include "util/buffer.h"
#include "util/map.h"
#include "util/memory.h"

#include <sqlite3.h>
#include <stdbool.h>

struct database_failure {
    int code; /* SQLite's primary result code; 0 while all is well */
    char message[200];
};

struct database {
    sqlite3 *connection;
    struct map statements; /* by the address of their text */
    struct database_failure failure;
};

struct sql_value {
    int type;
    bool is_signed;
    uint64_t number; /* or a blob's size */
    const void *bytes;
};

/* A number past INT64_MAX, as the end of an open range is, counts as INT64_MAX. Nothing is copied. */
#define SQL_INT(value) ((struct sql_value){.type = SQLITE_INTEGER, .number = (value)})
#define SQL_SIGNED(value) ((struct sql_value){.type = SQLITE_INTEGER, .is_signed = true, .number = (uint64_t)(value)})
#define SQL_TEXT(text) ((struct sql_value){.type = SQLITE_TEXT, .bytes = (text)})
#define SQL_BLOB(buffer) ((struct sql_value){.type = SQLITE_BLOB, .number = (buffer)->size, .bytes = (buffer)->data})
#define SQL_VALUES(...) (struct sql_value[]){__VA_ARGS__}, COUNT_OF(((struct sql_value[]){__VA_ARGS__}))
#define SQL_NO_VALUES NULL, 0

/* The file must exist. Nothing is written to it before a statement asks for that. */
void database_open(struct database *database, const char *path);
void database_close(struct database *database);

/* Gives `to` all the pages of `from`. A failure is noted in `to`. */
void database_copy(struct database *to, struct database *from);

/* `sql` must be a constant. Keep the result in an AUTO_ROWS variable, and step through it with database_next(). */
sqlite3_stmt *database_query(struct database *database, const char *sql, const struct sql_value *values, size_t count);
bool database_next(struct database *database, sqlite3_stmt *rows);

static inline void reset_at_scope_end(sqlite3_stmt **rows)
{
    sqlite3_reset(*rows);
}

#define AUTO_ROWS __attribute__((cleanup(reset_at_scope_end)))

/* Returns the first column of the first row, or 0. */
uint64_t database_run(struct database *database, const char *sql, const struct sql_value *values, size_t count);
void database_run_script(struct database *database, const char *sql);

void database_begin(struct database *database);
/* Commits, or rolls back after a failure. Returns whether it committed. */
bool database_end(struct database *database);

void database_fail(struct database *database, int code, const char *message);

uint64_t column_number(sqlite3_stmt *rows, int column);
void column_append(sqlite3_stmt *rows, int column, struct buffer *bytes);
void column_copy_text(sqlite3_stmt *rows, int column, char *field, size_t field_size);
