#include "daemon/store/store_file.h"

#include "daemon/store/schema.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

enum {
    /* Checking a larger store would delay the start. Its damage shows when the page is read. */
    MAX_CHECKED_SIZE = 32 << 20,
    HEADER_WORDS = 25,
    USER_VERSION_WORD = 15,
    APPLICATION_ID_WORD = 17,
};

static const char *const companions[] = {"-wal", "-journal"};

static int lock_folder(int fd, const char *path, struct error *error)
{
    if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
        return 0;
    return error_set(error, -EBUSY,
                     "another st-spyd keeps its history in %s; stop it, or name another folder with --state-dir", path);
}

int store_file_claim(struct store_file *file, const char *folder, struct error *error)
{
    file->path = NULL;
    int result = state_folder_open(&file->folder, folder);
    if (result < 0)
        return error_set(error, result, "cannot use %s for history: %s; name another folder with --state-dir", folder,
                         strerror(-result));
    file->path = xasprintf("%s/history.db", file->folder.path);
    return lock_folder(file->folder.fd, folder, error);
}

int store_file_reclaim(struct store_file *file, struct error *error)
{
    if (!state_folder_is_gone(&file->folder))
        return 0;
    AUTO_CLOSE int fd = state_folder_make_again(&file->folder, error);
    int result = fd < 0 ? fd : lock_folder(fd, file->folder.path, error);
    if (result == 0) {
        close(file->folder.fd);
        file->folder.fd = take_fd(&fd);
    }
    return result;
}

void store_file_release(struct store_file *file)
{
    state_folder_close(&file->folder);
    free(file->path);
}

static int refuse_if_newer(const struct store_file *file, uint64_t application, uint64_t version, struct error *error)
{
    if (application != SCHEMA_APPLICATION_ID || version <= SCHEMA_VERSION)
        return 0;
    return error_set(error, -EPROTONOSUPPORT,
                     "%s was written by a newer st-spy (its format is version %llu, and this one reads version %d), "
                     "and was left untouched; upgrade st-spy, or name another folder with --state-dir",
                     file->path, (unsigned long long)version, SCHEMA_VERSION);
}

/* Creates the file, because SQLite would let all users read it. Reads the version from the header, because opening a
 * newer store with SQLite would create a write-ahead log beside it. */
static int create_and_inspect(const struct store_file *file, struct database *database, struct error *error)
{
    AUTO_CLOSE int fd = open(file->path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0 && (errno == ENOSPC || errno == EDQUOT)) {
        database_fail(database, SQLITE_FULL, strerror(errno));
        return 0;
    }
    if (fd < 0)
        return error_set(error, -errno, "cannot open %s: %s; name another folder with --state-dir", file->path,
                         strerror(errno));
    uint32_t header[HEADER_WORDS];
    if (pread(fd, header, sizeof header, 0) != sizeof header)
        return 0;
    return refuse_if_newer(file, be32toh(header[APPLICATION_ID_WORD]), be32toh(header[USER_VERSION_WORD]), error);
}

static void make_private(const struct store_file *file)
{
    chmod(file->path, 0600);
    for (size_t i = 0; i < COUNT_OF(companions); i++) {
        AUTO_FREE char *path = xasprintf("%s%s", file->path, companions[i]);
        chmod(path, 0600);
    }
}

static void check_pages(struct database *database)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(database, "PRAGMA quick_check(1)", SQL_NO_VALUES);
    if (database_next(database, rows) && strcmp((const char *)sqlite3_column_text(rows, 0) ?: "", "ok") != 0)
        database_fail(database, SQLITE_CORRUPT, "its pages do not fit together");
}

/* The first release let the files fill their disk, where even a deletion finds no room. Such a store is shrunk in a
 * temporary file, and then put back. */
static void move_out_if_overgrown(const struct store_file *file, struct database *database)
{
    struct disk_usage usage = store_file_usage(file, database);
    if (database->failure.code || !room_is_overgrown(&usage))
        return;
    struct database copy = {0};
    database_open(&copy, "");
    database_copy(&copy, database);
    if (copy.failure.code) {
        log_warning("%s fills its disk, and cannot be shrunk in a temporary file: %s", file->path,
                    copy.failure.message);
        database_close(&copy);
        return;
    }
    log_warning("%s fills its disk, so it is taken out, made smaller and put back", file->path);
    database_close(database);
    *database = copy;
    AUTO_FREE char *log_path = xasprintf("%s-wal", file->path);
    unlink(file->path);
    unlink(log_path);
}

int store_file_open(const struct store_file *file, struct database *database, struct error *error)
{
    int result = create_and_inspect(file, database, error);
    if (result < 0 || database->failure.code)
        return result;

    database_open(database, file->path);
    /* The log may hold a later version than the header does. */
    uint64_t application = database_run(database, "PRAGMA application_id", SQL_NO_VALUES);
    uint64_t version = database_run(database, "PRAGMA user_version", SQL_NO_VALUES);
    result = refuse_if_newer(file, application, version, error);
    if (result == 0 && database->failure.code == SQLITE_BUSY)
        result = error_set(error, -EBUSY, "another program has %s open; close it there", file->path);
    if (result == 0) {
        make_private(file);
        bool is_empty = database_run(database, "SELECT count(*) FROM sqlite_schema", SQL_NO_VALUES) == 0;
        if (!is_empty && (application != SCHEMA_APPLICATION_ID || version != SCHEMA_VERSION))
            database_fail(database, SQLITE_NOTADB, "it is not a store of st-spy");
        if (!is_empty && store_file_size(file) <= MAX_CHECKED_SIZE)
            check_pages(database);
        if (!is_empty)
            move_out_if_overgrown(file, database);
        schema_prepare(database, is_empty);
    }
    if (result < 0 || database->failure.code)
        database_close(database);
    return result;
}

void store_file_close(struct database *database)
{
    if (database->connection)
        sqlite3_db_config(database->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);
    database_close(database);
}

static char *set_aside_as(const struct store_file *file, const char *kind)
{
    char stamp[32];
    struct tm now;
    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &now));
    char *aside = xasprintf("%s.%s-%s", file->path, kind, stamp);
    for (int copy = 2; access(aside, F_OK) == 0; copy++) {
        free(aside);
        aside = xasprintf("%s.%s-%s-%d", file->path, kind, stamp, copy);
    }
    /* The logs are renamed first: SQLite would delete a log that it finds beside a new database. */
    for (size_t i = 0; i < COUNT_OF(companions); i++) {
        AUTO_FREE char *from = xasprintf("%s%s", file->path, companions[i]);
        AUTO_FREE char *to = xasprintf("%s%s", aside, companions[i]);
        rename(from, to);
    }
    if (rename(file->path, aside) == 0)
        return aside;
    free(aside);
    return NULL;
}

char *store_file_set_aside(const struct store_file *file)
{
    return set_aside_as(file, "damaged");
}

static bool is_temporary(struct database *database)
{
    return !*(sqlite3_db_filename(database->connection, "main") ?: "");
}

static bool has_lost_its_name(struct database *database)
{
    int has_moved = 0;
    sqlite3_file_control(database->connection, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    return has_moved || is_temporary(database);
}

bool store_file_is_removed(const struct store_file *file, struct database *database)
{
    AUTO_FREE char *log_path = xasprintf("%s-wal", file->path);
    return database->connection && (has_lost_its_name(database) || (access(log_path, F_OK) < 0 && errno == ENOENT));
}

static int copy_database(const struct store_file *file, struct database *database, const char *path,
                         struct error *error)
{
    unlink(path);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct database copy = {0};
    if (fd < 0)
        database_fail(&copy, SQLITE_CANTOPEN, strerror(errno));
    else
        database_open(&copy, path);
    database_run_script(&copy, "PRAGMA journal_mode = OFF");
    database_copy(&copy, database);
    database_close(&copy);
    if (!copy.failure.code)
        return 0;
    unlink(path);
    return error_set(error, -EIO, "%s was removed, and cannot be written again (%s); check the disk and the folder",
                     file->path, copy.failure.message);
}

int store_file_put_back(const struct store_file *file, struct database *database, struct error *error)
{
    struct disk_usage usage = store_file_usage(file, database);
    if (!room_fits_copy(&usage))
        return error_set(error, -ENOSPC, "%s was removed, and its disk has no room to write it again; make room there",
                         file->path);
    AUTO_FREE char *copy_path = xasprintf("%s.new", file->path);
    int result = copy_database(file, database, copy_path, error);
    if (result < 0)
        return result;
    AUTO_FREE char *aside =
        has_lost_its_name(database) && access(file->path, F_OK) == 0 ? set_aside_as(file, "other") : NULL;
    if (aside)
        log_warning("another file had taken the place of %s, and is kept as %s", file->path, aside);
    AUTO_FREE char *log_path = xasprintf("%s-wal", file->path);
    unlink(log_path);
    if (rename(copy_path, file->path) < 0)
        return error_set(error, -errno, "%s was removed, and cannot be put back: %s", file->path, strerror(errno));
    database_close(database);
    return 0;
}

uint64_t store_file_size(const struct store_file *file)
{
    AUTO_FREE char *log_path = xasprintf("%s-wal", file->path);
    struct stat database, log;
    return (stat(file->path, &database) == 0 ? database.st_size : 0) + (stat(log_path, &log) == 0 ? log.st_size : 0);
}

struct disk_usage store_file_usage(const struct store_file *file, struct database *database)
{
    struct disk_usage usage = {
        .database_bytes = database_run(database, "PRAGMA page_count", SQL_NO_VALUES) * SCHEMA_PAGE_SIZE,
        .needs_copy = store_file_is_removed(file, database),
    };
    /* The files on disk lag behind by the pages that are only in the log, and those will take up free room. */
    uint64_t file_bytes = store_file_size(file);
    usage.log_bytes = file_bytes > usage.database_bytes ? file_bytes - usage.database_bytes : 0;
    struct statvfs disk;
    if (fstatvfs(file->folder.fd, &disk) == 0) {
        usage.disk_bytes = disk.f_blocks * disk.f_frsize;
        usage.free_bytes = disk.f_bavail * disk.f_frsize;
    }
    return usage;
}
