/* The store's files: claiming the folder, opening the database, setting a damaged one aside, and putting a removed one
 * back. */
#pragma once

#include "daemon/host/state_folder.h"
#include "daemon/store/database.h"
#include "daemon/store/room.h"
#include "util/log.h"

struct store_file {
    char *path;
    struct state_folder folder; /* its descriptor holds the lock */
};

/* Makes the folder if need be, and locks it against other daemons. Call store_file_release() even if it fails. */
int store_file_claim(struct store_file *file, const char *folder, struct error *error);
void store_file_release(struct store_file *file);

/* Returns a negative errno where the operator must act, and then has changed nothing. Other trouble, such as damage or
 * a full disk, is left in `database->failure`. A store that fills its disk is moved to a temporary file, and counts as
 * removed. */
int store_file_open(const struct store_file *file, struct database *database, struct error *error);

/* Folds the write-ahead log into the database first, which database_close() alone does not. */
void store_file_close(struct database *database);

/* Renames the closed database. Returns its new path to free(), or NULL with errno set. */
char *store_file_set_aside(const struct store_file *file);

/* Whether the open database has lost its name, or its log has. It goes on working, but would vanish when closed. */
bool store_file_is_removed(const struct store_file *file, struct database *database);

/* Makes and locks the folder again if it is gone. */
int store_file_reclaim(struct store_file *file, struct error *error);

/* Copies a removed database to its path, and closes it. After a failure it is still open. */
int store_file_put_back(const struct store_file *file, struct database *database, struct error *error);

/* The bytes of the database and its write-ahead log together. */
uint64_t store_file_size(const struct store_file *file);

struct disk_usage store_file_usage(const struct store_file *file, struct database *database);
