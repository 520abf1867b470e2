/* Dumps that someone asked for. Each is a segment of its own, so that any one can be dropped, and a user's have a limit
 * of their own, so that asking in a loop pushes out nothing but the loop's other dumps. */
#include "daemon/store/dump_coding.h"
#include "daemon/store/segment_table.h"
#include "daemon/store/store.h"

#include <errno.h>

enum {
    MAX_COUNT = 256,
    STORE_PARTS = 16, /* one user's take at most one of these */
};

int64_t store_least_needed_dump(struct database *database, uint32_t uid)
{
    /* A VM's first and last dump have no span. They go last, and by age. */
    return (int64_t)database_run(
        database,
        "SELECT row FROM (SELECT row, start_ns, count(*) OVER (PARTITION BY vm) AS of_vm,"
        " lead(start_ns) OVER in_time - lag(start_ns) OVER in_time AS span"
        " FROM segments WHERE uid = ? AND level = ? WINDOW in_time AS (PARTITION BY vm ORDER BY start_ns))"
        " ORDER BY span IS NULL, of_vm * (span IS NOT NULL) DESC, span, start_ns LIMIT 1",
        SQL_VALUES(SQL_INT(uid), SQL_INT(LEVEL_ASKED_DUMPS)));
}

static bool has_too_many(struct database *database, uint32_t uid, uint64_t max_bytes)
{
    return database_run(database, "SELECT count(*) > ? OR sum(bytes) > ? FROM segments WHERE uid = ? AND level = ?",
                        SQL_VALUES(SQL_INT(MAX_COUNT), SQL_INT(max_bytes), SQL_INT(uid), SQL_INT(LEVEL_ASKED_DUMPS)));
}

static int insert(struct store *store, const struct vm_info *info, const struct packed_block *block,
                  struct error *error)
{
    struct database *database = &store->database;
    uint64_t max_bytes = store->room.limit_bytes / STORE_PARTS;
    if (SEGMENT_OVERHEAD + BLOCK_OVERHEAD + block->data.size > max_bytes)
        return error_set(error, -E2BIG, "it would take more than 1/%d of the room that history has", STORE_PARTS);
    int64_t vm = vm_table_find(database, info->id);
    if (!vm)
        return error_set(error, -ENOENT, "the VM could not be written to the store");

    database_begin(database);
    int64_t segment =
        segment_table_begin(database, SEGMENT_DUMPS, LEVEL_ASKED_DUMPS, vm, info->uid, 0, block->span.start_ns);
    uint64_t bytes = segment_table_insert_block(database, segment, block);
    database_run(database, "UPDATE segments SET end_ns = ?, bytes = bytes + ? WHERE row = ?",
                 SQL_VALUES(SQL_INT(block->span.end_ns), SQL_INT(bytes), SQL_INT(segment)));
    while (has_too_many(database, info->uid, max_bytes))
        database_run(database, "DELETE FROM segments WHERE row = ?",
                     SQL_VALUES(SQL_INT(store_least_needed_dump(database, info->uid))));
    database_end(database);
    return 0;
}

struct packed_block store_pack_asked_dump(const struct dump *dump)
{
    AUTO_BUFFER struct buffer plain = {0};
    dump_write(dump, &plain);
    uint64_t time_ns = dump->time_ns - dump->time_ns % NS_PER_MS;
    struct packed_block block = {.span = {time_ns, time_ns + 1, 0}};
    struct block_packer *packer = block_packer_new();
    block_compress(packer, NULL, &plain, &block.data);
    block_packer_free(packer);
    return block;
}

int store_add_asked_dump(struct store *store, const struct vm_info *info, const struct packed_block *block,
                         uint64_t *locked_ns, struct error *error)
{
    store_lock(store, NULL);
    uint64_t start_ns = monotonic_ns();
    int result = insert(store, info, block, error);
    *locked_ns = monotonic_ns() - start_ns;
    return store_unlock(store, error) ?: result;
}
