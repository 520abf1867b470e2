/* The tables. docs/store-format.md says what may change without a new version. */
#pragma once

#include "daemon/store/database.h"

enum {
    SCHEMA_APPLICATION_ID = 0x53547370, /* "STsp" */
    SCHEMA_VERSION = 1,
    SCHEMA_PAGE_SIZE = 1024, /* small, because a block is a few kilobytes, and the end of its last page is wasted */
    USAGE_OF_VMS = 100,      /* a `level` in `usage`, beside those of enum segment_level */
    USAGE_OF_TEXTS = 101,
};

/* A row of `lines` has its segment in the upper bits of its key, which saves an index. */
#define LINES_OF(segment) "row BETWEEN " segment " << 20 AND (" segment " << 20) + 1048575"

/* Sets up the connection, and makes the tables and columns that the database lacks. */
void schema_prepare(struct database *database, bool is_empty);

/* The tables for lines and texts are added later, within a transaction, so that a store which lacks them can still be
 * read, and make room, on a full disk. */
bool schema_has_details(struct database *database);
void schema_add_details(struct database *database);
