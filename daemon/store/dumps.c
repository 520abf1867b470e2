/* The segments that hold a VM's dumps, one in each block. A segment's first dump is compressed alone and the others
 * against it, so any dump is read from two rows. A dump that equals the one before it has no bytes. */
#include "daemon/store/dump_coding.h"
#include "daemon/store/segment_table.h"
#include "daemon/store/store.h"

#include <errno.h>

enum {
    /* Retention works on whole segments, so each must be small beside the store. */
    MIN_SEGMENTS = 16,
};

/* Loads the data of block `sequence`, or, if that is empty, of the last block before it that has any. */
static void load_data(struct database *database, int64_t segment, uint64_t sequence, struct packed_block *block)
{
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database,
        "SELECT sequence, data FROM blocks WHERE segment = ? AND sequence <= ? AND length(data) ORDER BY sequence DESC",
        SQL_VALUES(SQL_INT(segment), SQL_INT(sequence)));
    if (database_next(database, rows)) {
        block->sequence = column_number(rows, 0);
        column_append(rows, 1, &block->data);
    }
}

/* Returns the row of the VM's last segment if the dump fits into it, or else 0. */
static int64_t find_open_segment(const struct store *store, struct database *database, int64_t vm, uint32_t uid,
                                 uint64_t time_ns)
{
    return (int64_t)database_run(
        database,
        "SELECT row * (uid = ?2 AND end_ns <= ?3 AND ?3 < start_ns + ?4 AND bytes < ?5)"
        " FROM segments WHERE vm = ?1 AND kind = ?6 AND level = ?7 ORDER BY row DESC LIMIT 1",
        SQL_VALUES(SQL_INT(vm), SQL_INT(uid), SQL_INT(time_ns), SQL_INT(store->segment_span_ns),
                   SQL_INT(store->room.limit_bytes / MIN_SEGMENTS), SQL_INT(SEGMENT_DUMPS), SQL_INT(LEVEL_COARSE)));
}

static bool are_equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && (!a->size || memcmp(a->data, b->data, a->size) == 0);
}

/* Returns false if the segment cannot be continued. */
static bool pack_against(struct store *store, int64_t segment, const struct buffer *plain, struct packed_block *block)
{
    struct database *database = &store->database;
    struct packed_block first = {0}, latest = {0};
    AUTO_BUFFER struct buffer base = {0};
    load_data(database, segment, 0, &first);
    load_data(database, segment, UINT32_MAX, &latest);
    bool is_sound = block_decompress(store->packer, NULL, &first.data, &base);
    if (is_sound && (latest.sequence > 0 || !are_equal(plain, &base)))
        block_compress(store->packer, &base, plain, &block->data);
    if (are_equal(&block->data, &latest.data))
        buffer_free(&block->data);
    packed_block_free(&first);
    packed_block_free(&latest);
    if (is_sound)
        block->sequence = database_run(database, "SELECT max(sequence) + 1 FROM blocks WHERE segment = ?",
                                       SQL_VALUES(SQL_INT(segment)));
    return is_sound;
}

bool store_add_dump(struct store *store, const struct vm_info *info, const struct dump *dump)
{
    AUTO_BUFFER struct buffer plain = {0};
    dump_write(dump, &plain);
    uint64_t time_ns = dump->time_ns - dump->time_ns % NS_PER_MS;
    struct packed_block block = {.span = {time_ns, time_ns + 1, 0}};

    struct database *database = store_lock(store, NULL);
    database_begin(database);
    int64_t vm = vm_table_find(database, info->id);
    int64_t segment = find_open_segment(store, database, vm, info->uid, time_ns);
    if (vm && !(segment && pack_against(store, segment, &plain, &block))) {
        block_compress(store->packer, NULL, &plain, &block.data);
        segment = segment_table_begin(database, SEGMENT_DUMPS, LEVEL_COARSE, vm, info->uid, 0, time_ns);
    }
    uint64_t bytes = vm ? segment_table_insert_block(database, segment, &block) : 0;
    database_run(database, "UPDATE segments SET end_ns = ?, bytes = bytes + ? WHERE row = ?",
                 SQL_VALUES(SQL_INT(block.span.end_ns), SQL_INT(bytes), SQL_INT(segment)));
    bool is_stored = database_end(database) && vm;
    store_unlock(store, NULL);
    packed_block_free(&block);
    return is_stored;
}

struct place {
    int64_t vm, segment;
    uint64_t sequence, time_ns; /* the time is 0 where there is no such dump */
};

#define SELECT_PLACE                                                                                                   \
    "SELECT segments.row, sequence, blocks.start_ns FROM segments CROSS JOIN blocks ON segment = segments.row"         \
    " WHERE vm = ?1 AND kind = ?2 AND (?3 OR uid = ?4) AND segments.end_ns > ?5 AND segments.start_ns < ?6"            \
    " AND blocks.start_ns >= ?5 AND blocks.start_ns < ?6 AND level = ?7 "

static struct place select_place(struct database *database, const char *sql, int64_t vm, struct history_query range,
                                 enum segment_level level)
{
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database, sql,
                       SQL_VALUES(SQL_INT(vm), SQL_INT(SEGMENT_DUMPS), SQL_INT(range.uid == ALL_USERS),
                                  SQL_INT(range.uid), SQL_INT(range.from_ns), SQL_INT(range.to_ns), SQL_INT(level)));
    if (!database_next(database, rows))
        return (struct place){0};
    return (struct place){vm, sqlite3_column_int64(rows, 0), column_number(rows, 1), column_number(rows, 2)};
}

/* The VM's last or first dump within the range. Periodic dumps are many, and were written in order; asked ones are
 * neither. */
static struct place find_place(struct database *database, int64_t vm, struct history_query range, bool wants_last)
{
    struct place periodic = select_place(database,
                                         wants_last ? SELECT_PLACE "ORDER BY segments.row DESC, sequence DESC LIMIT 1"
                                                    : SELECT_PLACE "ORDER BY segments.row, sequence LIMIT 1",
                                         vm, range, LEVEL_COARSE);
    struct place asked = select_place(database,
                                      wants_last ? SELECT_PLACE "ORDER BY blocks.start_ns DESC LIMIT 1"
                                                 : SELECT_PLACE "ORDER BY blocks.start_ns LIMIT 1",
                                      vm, range, LEVEL_ASKED_DUMPS);
    bool is_asked_better = wants_last ? asked.time_ns >= periodic.time_ns : asked.time_ns <= periodic.time_ns;
    return asked.time_ns && (is_asked_better || !periodic.time_ns) ? asked : periodic;
}

static struct place last_before(struct database *database, int64_t vm, struct history_query range, uint64_t time_ns)
{
    range.to_ns = time_ns;
    return find_place(database, vm, range, true);
}

static struct place first_after(struct database *database, int64_t vm, struct history_query range, uint64_t time_ns)
{
    range.from_ns = time_ns >= range.from_ns ? time_ns + 1 : range.from_ns;
    return find_place(database, vm, range, false);
}

/* Several VMs may have had one pid. This picks the one that ran at `at_ns`, even if its first dump came later. */
static struct place choose_place(struct database *database, const struct history_query *query, uint64_t at_ns)
{
    struct vm_rows vms;
    vm_table_select(database, query, HISTORY_MAX_VMS_LISTED, &vms);
    struct place chosen = {0};
    ARRAY_FOREACH (row, &vms.rows) {
        struct place place = last_before(database, *row, *query, at_ns + 1);
        place = place.time_ns ? place : first_after(database, *row, *query, at_ns);
        chosen = place.time_ns ? place : chosen;
        /* The VMs come newest first, so the first that had started by `at_ns` is the one. */
        if (chosen.time_ns &&
            database_run(database, "SELECT started_ns FROM vms WHERE row = ?", SQL_VALUES(SQL_INT(*row))) <= at_ns)
            break;
    }
    ARRAY_FREE(&vms.rows);
    return chosen;
}

static bool unpack(const struct packed_block *first, const struct packed_block *wanted, struct dump *dump)
{
    struct block_packer *packer = block_packer_new();
    AUTO_BUFFER struct buffer base = {0}, later = {0};
    bool is_sound = block_decompress(packer, NULL, &first->data, &base) &&
                    (wanted->sequence == 0 || block_decompress(packer, &base, &wanted->data, &later));
    block_packer_free(packer);
    struct byte_reader bytes = reader_of(wanted->sequence == 0 ? &base : &later);
    return is_sound && dump_read(&bytes, dump);
}

int store_dump(struct store *store, const struct history_query *query, uint64_t at_ns, struct history_dump *found,
               struct error *error)
{
    struct packed_block first = {0}, wanted = {0};
    struct history_vm vm = {0};
    struct database *database = store_lock(store, NULL);
    struct place place = choose_place(database, query, at_ns);
    load_data(database, place.segment, 0, &first);
    load_data(database, place.segment, place.sequence, &wanted);
    vm_table_read(database, place.vm, &vm);
    *found = (struct history_dump){
        .vm = vm.info,
        .dump.time_ns = place.time_ns,
        .previous_ns = last_before(database, place.vm, *query, place.time_ns).time_ns,
        .next_ns = first_after(database, place.vm, *query, place.time_ns).time_ns,
    };
    int result = store_unlock(store, error);
    if (result == 0 && !place.time_ns)
        result = error_set(error, -ENOENT, "history has no dump of that VM");
    if (result == 0 && !unpack(&first, &wanted, &found->dump)) {
        dump_free(&found->dump);
        result = error_set(error, -EIO, "the stored dump is damaged; try another time, and check the disk");
    }
    packed_block_free(&first);
    packed_block_free(&wanted);
    return result;
}
