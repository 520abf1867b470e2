#include "daemon/store/segment_table.h"

#include "daemon/store/line_table.h"
#include "daemon/store/schema.h"

void segments_free(struct segments *segments)
{
    ARRAY_FREE(&segments->all);
    ARRAY_FREE(&segments->counters);
    ARRAY_FREE(&segments->dumps);
}

uint64_t segment_table_insert_block(struct database *database, int64_t segment, const struct packed_block *packed)
{
    database_run(database,
                 "INSERT INTO blocks (segment, sequence, start_ns, end_ns, samples, activity, names, data)"
                 " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                 SQL_VALUES(SQL_INT(segment), SQL_INT(packed->sequence), SQL_INT(packed->span.start_ns),
                            SQL_INT(packed->span.end_ns), SQL_INT(packed->span.samples), SQL_BLOB(&packed->activity),
                            SQL_BLOB(&packed->names), SQL_BLOB(&packed->data)));
    return BLOCK_OVERHEAD + packed->activity.size + packed->names.size + packed->data.size;
}

int64_t segment_table_begin(struct database *database, enum segment_kind kind, enum segment_level level, int64_t vm,
                            uint32_t uid, uint32_t rate_hz, uint64_t start_ns)
{
    database_run(database,
                 "INSERT INTO segments (kind, vm, uid, level, rate_hz, start_ns, end_ns, samples, bytes)"
                 " VALUES (?, ?, ?, ?, ?, ?, 0, 0, ?)",
                 SQL_VALUES(SQL_INT(kind), SQL_INT(vm), SQL_INT(uid), SQL_INT(level), SQL_INT(rate_hz),
                            SQL_INT(start_ns), SQL_INT(SEGMENT_OVERHEAD)));
    return (int64_t)database_run(database, "SELECT last_insert_rowid()", SQL_NO_VALUES);
}

static void begin_segment(struct database *database, int64_t vm, uint32_t rate_hz, const struct queued_block *queued,
                          struct segment_tail *tail)
{
    tail->row = segment_table_begin(database, SEGMENT_SAMPLES, LEVEL_EXACT, vm, queued->uid, rate_hz,
                                    queued->block.span.start_ns);
    tail->saved_bytes = tail->recent_names.size = 0;
    tail->minutes.slots.count = 0;
}

bool segment_table_append(struct database *database, struct block_packer *packer, int64_t vm, uint32_t rate_hz,
                          const struct queued_block *queued, struct segment_tail *tail)
{
    const struct block *block = &queued->block;
    if (block->sequence == 0)
        begin_segment(database, vm, rate_hz, queued, tail);
    if (!database_run(database, "SELECT level = 0 FROM segments WHERE row = ?", SQL_VALUES(SQL_INT(tail->row))))
        return false;

    struct packed_block packed;
    block_pack(packer, block, &tail->recent_names, &packed);
    uint64_t bytes = segment_table_insert_block(database, tail->row, &packed);
    if (schema_has_details(database))
        database_run(database, "UPDATE segments SET detail_bytes = ifnull(detail_bytes, 0) + ? WHERE row = ?",
                     SQL_VALUES(SQL_INT(packed.detail_bytes), SQL_INT(tail->row)));
    packed_block_free(&packed);
    tail->saved_bytes += block_size(block) > bytes ? block_size(block) - bytes : 0;

    ARRAY_FOREACH (second, &block->seconds.slots)
        activity_add(&tail->minutes, (struct activity_slot){second->index / 60, second->samples, second->gc_samples});
    AUTO_BUFFER struct buffer minutes = {0};
    activity_write(&tail->minutes, &minutes);
    database_run(database,
                 "UPDATE segments SET end_ns = max(end_ns, ?), samples = samples + ?, bytes = bytes + ?, activity = ?"
                 " WHERE row = ?",
                 SQL_VALUES(SQL_INT(block->span.end_ns), SQL_INT(block->span.samples), SQL_INT(bytes),
                            SQL_BLOB(&minutes), SQL_INT(tail->row)));
    return true;
}

static struct block_span column_span(sqlite3_stmt *rows, int first)
{
    return (struct block_span){column_number(rows, first), column_number(rows, first + 1),
                               column_number(rows, first + 2)};
}

void segment_table_select(struct database *database, const struct history_query *query, struct segments *found)
{
    struct vm_rows vms;
    vm_table_select(database, query, SIZE_MAX, &vms);
    *found = (struct segments){.vm_count = vms.rows.count};
    struct map is_accepted = {0};
    ARRAY_FOREACH (row, &vms.rows)
        map_put(&is_accepted, *row, true);
    ARRAY_FREE(&vms.rows);

    /* The bound on a segment's span lets the index on its start serve both ends of the range. */
    uint64_t earliest_ns = query->from_ns > 2 * SEGMENT_MAX_SPAN_NS ? query->from_ns - 2 * SEGMENT_MAX_SPAN_NS : 0;
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database,
                       "SELECT row, vm, level, rate_hz, start_ns, end_ns, samples, bytes, kind, uid FROM segments"
                       " WHERE start_ns >= ? AND start_ns < ? AND end_ns > ? AND (? OR uid = ?) ORDER BY start_ns",
                       SQL_VALUES(SQL_INT(earliest_ns), SQL_INT(query->to_ns), SQL_INT(query->from_ns),
                                  SQL_INT(query->uid == ALL_USERS), SQL_INT(query->uid)));
    while (database_next(database, rows)) {
        struct segment segment = {sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1), column_number(rows, 2),
                                  column_number(rows, 3),        column_span(rows, 4),          column_number(rows, 7),
                                  column_number(rows, 9)};
        uint64_t kind = column_number(rows, 8);
        if (!map_get(&is_accepted, segment.vm))
            continue;
        if (kind == SEGMENT_SAMPLES && segment.rate_hz)
            ARRAY_PUSH(&found->all, segment);
        else if (kind == SEGMENT_COUNTERS)
            ARRAY_PUSH(&found->counters, segment);
        else if (kind == SEGMENT_DUMPS)
            ARRAY_PUSH(&found->dumps, segment);
    }
    map_free(&is_accepted);
}

uint64_t segment_table_last_end(struct database *database, uint32_t uid, struct span span)
{
    /* A sample's time is rounded down, so one from just after the span may seem to lie in it. */
    return database_run(database,
                        "SELECT max(end_ns) FROM segments WHERE start_ns BETWEEN ?1 - ?3 AND ?2 AND end_ns < ?2"
                        " AND kind IN (0, 1) AND (?4 OR uid = ?5)",
                        SQL_VALUES(SQL_INT(span.start_ns), SQL_INT(span.end_ns - NS_PER_MS),
                                   SQL_INT(2 * SEGMENT_MAX_SPAN_NS), SQL_INT(uid == ALL_USERS), SQL_INT(uid)));
}

void segment_table_load(struct database *database, int64_t row, uint64_t to_ns, struct packed_blocks *blocks)
{
    *blocks = (struct packed_blocks){0};
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database,
        "SELECT sequence, start_ns, end_ns, samples, names, data FROM blocks WHERE segment = ?1 AND sequence <="
        " (SELECT sequence FROM blocks WHERE segment = ?1 AND start_ns < ?2 ORDER BY sequence DESC) ORDER BY sequence",
        SQL_VALUES(SQL_INT(row), SQL_INT(to_ns)));
    while (database_next(database, rows)) {
        struct packed_block packed = {.sequence = column_number(rows, 0), .span = column_span(rows, 1)};
        column_append(rows, 4, &packed.names);
        column_append(rows, 5, &packed.data);
        ARRAY_PUSH(&blocks->all, packed);
    }
}

static void load_activity(struct database *database, sqlite3_stmt *rows, struct activity *activity)
{
    while (database_next(database, rows)) {
        struct byte_reader bytes = {.next = sqlite3_column_blob(rows, 0)};
        bytes.left = sqlite3_column_bytes(rows, 0);
        for (struct activity_slot slot = {0}; activity_read(&bytes, &slot);)
            activity_add(activity, slot);
    }
}

void segment_table_load_minutes(struct database *database, int64_t row, struct activity *minutes)
{
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database, "SELECT activity FROM segments WHERE row = ?", SQL_VALUES(SQL_INT(row)));
    load_activity(database, rows, minutes);
}

void segment_table_load_seconds(struct database *database, int64_t row, uint64_t from_ns, uint64_t to_ns,
                                struct activity *seconds)
{
    AUTO_ROWS sqlite3_stmt *rows =
        database_query(database, "SELECT activity FROM blocks WHERE segment = ? AND end_ns > ? AND start_ns < ?",
                       SQL_VALUES(SQL_INT(row), SQL_INT(from_ns), SQL_INT(to_ns)));
    load_activity(database, rows, seconds);
}

void segment_table_replace(struct database *database, int64_t row, enum segment_level level,
                           const struct merged_segment *merged)
{
    /* The segment may have expired meanwhile, or another thread may have merged it too. */
    if (!database_run(database, "SELECT level < ? FROM segments WHERE row = ?",
                      SQL_VALUES(SQL_INT(level), SQL_INT(row))))
        return;
    database_run(database, "DELETE FROM blocks WHERE segment = ?", SQL_VALUES(SQL_INT(row)));
    uint64_t bytes = SEGMENT_OVERHEAD, samples = 0, detail_bytes = 0;
    ARRAY_FOREACH (packed, &merged->blocks.all) {
        detail_bytes += packed->detail_bytes;
        bytes += segment_table_insert_block(database, row, packed);
        samples += packed->span.samples;
    }
    database_run(database, "UPDATE segments SET level = ?, bytes = ?, samples = ? WHERE row = ?",
                 SQL_VALUES(SQL_INT(level), SQL_INT(bytes), SQL_INT(samples), SQL_INT(row)));
    if (schema_has_details(database))
        database_run(database, "UPDATE segments SET detail_bytes = ? WHERE row = ?",
                     SQL_VALUES(SQL_INT(detail_bytes), SQL_INT(row)));
    line_table_prune(database, row, &merged->methods);
}

uint64_t segment_table_detail_bytes(struct database *database, int64_t row)
{
    /* A release that does not know the column leaves it as it was when it merges a segment. */
    return schema_has_details(database)
               ? database_run(database, "SELECT min(detail_bytes, bytes * 3 / 4) FROM segments WHERE row = ?",
                              SQL_VALUES(SQL_INT(row)))
               : 0;
}
