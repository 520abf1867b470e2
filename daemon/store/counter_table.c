#include "daemon/store/counter_table.h"

#define MINUTE_NS (60 * NS_PER_S)

static void begin_segment(struct database *database, int64_t vm, uint32_t uid, const struct counter_reading *first,
                          struct counter_tail *tail, struct packed_block *block)
{
    struct counter_reading start = *first;
    buffer_free(&tail->minutes);
    *tail = (struct counter_tail){.uid = uid, .start_ns = start.time_ns};
    tail->row = segment_table_begin(database, SEGMENT_COUNTERS, LEVEL_EXACT, vm, uid, 0, start.time_ns);
    reading_write(&tail->minutes, &tail->last_minute, &start);
    reading_write(&block->data, &tail->last, &start);
}

static void write_block(struct database *database, struct counter_tail *tail, struct packed_block *block)
{
    if (!block->data.size)
        return;
    block->sequence = tail->block_count++;
    tail->block_bytes += segment_table_insert_block(database, tail->row, block);
    block->data.size = 0;

    /* The row's list of minutes always ends in the latest reading, which the next write replaces. */
    size_t lasting_size = tail->minutes.size;
    struct counter_reading previous = tail->last_minute;
    if (previous.time_ns != tail->last.time_ns)
        reading_write(&tail->minutes, &previous, &tail->last);
    database_run(database, "UPDATE segments SET end_ns = ?, bytes = ?, activity = ? WHERE row = ?",
                 SQL_VALUES(SQL_INT(tail->last.time_ns + 1),
                            SQL_INT(SEGMENT_OVERHEAD + tail->block_bytes + tail->minutes.size),
                            SQL_BLOB(&tail->minutes), SQL_INT(tail->row)));
    tail->minutes.size = lasting_size;
}

void counter_table_append(struct database *database, int64_t vm, uint64_t span_ns, const struct queued_readings *queued,
                          struct counter_tail *tail)
{
    if (!queued->all.count)
        return;
    if (!database_run(database, "SELECT level = 0 FROM segments WHERE row = ?", SQL_VALUES(SQL_INT(tail->row))))
        tail->row = 0;
    struct packed_block block = {0};
    ARRAY_FOREACH (next, &queued->all) {
        struct counter_reading reading = next->reading;
        reading.time_ns -= reading.time_ns % NS_PER_MS;
        /* A reading does not follow on from the last if the VM's owner has changed, or after a long gap. */
        bool follows = next->uid == tail->uid && reading.time_ns >= tail->last.time_ns &&
                       reading.time_ns < tail->last.time_ns + SEGMENT_MAX_SPAN_NS;
        if (!tail->row || !follows || reading.time_ns >= tail->start_ns + span_ns) {
            write_block(database, tail, &block);
            begin_segment(database, vm, next->uid, follows ? &tail->last : &reading, tail, &block);
        }
        if (reading.time_ns == tail->last.time_ns)
            continue;
        if (reading.time_ns / MINUTE_NS != tail->last_minute.time_ns / MINUTE_NS)
            reading_write(&tail->minutes, &tail->last_minute, &reading);
        reading_write(&block.data, &tail->last, &reading);
    }
    write_block(database, tail, &block);
    packed_block_free(&block);
}

static void load(struct database *database, const char *sql, int64_t row, struct readings *readings)
{
    readings->all.count = 0;
    struct counter_reading reading = {0};
    AUTO_ROWS sqlite3_stmt *rows = database_query(database, sql, SQL_VALUES(SQL_INT(row)));
    for (uint64_t before_ns = 0; database_next(database, rows);) {
        struct byte_reader bytes = {.next = sqlite3_column_blob(rows, 0)};
        bytes.left = sqlite3_column_bytes(rows, 0);
        for (; reading_read(&bytes, &reading); before_ns = reading.time_ns) {
            if (reading.time_ns <= before_ns)
                return;
            ARRAY_PUSH(&readings->all, reading);
        }
        if (bytes.failed)
            return;
    }
}

static const char select_minutes[] = "SELECT activity FROM segments WHERE row = ?";

void counter_table_load(struct database *database, const struct segment *segment, bool by_minute,
                        struct readings *readings)
{
    readings->all.count = 0;
    if (!by_minute)
        load(database, "SELECT data FROM blocks WHERE segment = ? ORDER BY sequence", segment->row, readings);
    if (!readings->all.count)
        load(database, select_minutes, segment->row, readings);
}

void counter_table_merge(struct database *database, int64_t row, enum segment_level level)
{
    uint64_t window_ns = level == LEVEL_MINUTES ? MINUTE_NS : 10 * MINUTE_NS;
    struct readings readings = {0};
    load(database, select_minutes, row, &readings);
    AUTO_BUFFER struct buffer kept = {0};
    struct counter_reading previous = {0};
    for (size_t i = 0; i < readings.all.count; i++) {
        const struct counter_reading *reading = &readings.all.items[i];
        if (i + 1 == readings.all.count || reading->time_ns / window_ns != previous.time_ns / window_ns)
            reading_write(&kept, &previous, reading);
    }
    ARRAY_FREE(&readings.all);
    database_run(database, "DELETE FROM blocks WHERE segment = ?", SQL_VALUES(SQL_INT(row)));
    database_run(database, "UPDATE segments SET level = ?, bytes = ?, activity = ? WHERE row = ?",
                 SQL_VALUES(SQL_INT(level), SQL_INT(SEGMENT_OVERHEAD + kept.size), SQL_BLOB(&kept), SQL_INT(row)));
}
