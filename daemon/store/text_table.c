#include "daemon/store/text_table.h"

enum {
    /* A batch is compressed anew whenever it grows, so it ends once it is this long. */
    FULL_BATCH_BYTES = 32 << 10,
    BATCH_OVERHEAD = 100,
};

struct text_place text_table_find(struct database *database, uint32_t uid, uint64_t key, uint64_t since_ns)
{
    AUTO_ROWS sqlite3_stmt *row =
        database_query(database,
                       "SELECT batch, position FROM texts CROSS JOIN text_batches ON row = batch"
                       " WHERE texts.uid = ? AND key = ? AND begun_ns >= ? ORDER BY batch DESC LIMIT 1",
                       SQL_VALUES(SQL_INT(uid), SQL_SIGNED(key), SQL_INT(since_ns)));
    if (!database_next(database, row))
        return (struct text_place){0};
    return (struct text_place){sqlite3_column_int64(row, 0), column_number(row, 1)};
}

void text_table_use(struct database *database, int64_t segment, int64_t batch)
{
    database_run(database, "INSERT OR IGNORE INTO text_uses VALUES (?, ?)",
                 SQL_VALUES(SQL_INT(segment), SQL_INT(batch)));
}

void text_table_load(struct database *database, int64_t batch, struct buffer *packed)
{
    AUTO_ROWS sqlite3_stmt *row =
        database_query(database, "SELECT data FROM text_batches WHERE row = ?", SQL_VALUES(SQL_INT(batch)));
    if (database_next(database, row))
        column_append(row, 0, packed);
}

const char *text_batch_at(const struct buffer *plain, uint32_t position)
{
    size_t at = 0;
    for (; position > 0 && at < plain->size; position--)
        at += strlen(plain->data + at) + 1;
    return at < plain->size ? plain->data + at : NULL;
}

/* Returns false if it cannot be continued. */
static bool reopen_batch(struct database *database, struct block_packer *packer, int64_t batch, struct buffer *plain)
{
    AUTO_BUFFER struct buffer packed = {0};
    text_table_load(database, batch, &packed);
    if (packed.size && block_decompress(packer, NULL, &packed, plain))
        return true;
    buffer_free(plain);
    return false;
}

static int64_t begin_batch(struct database *database, const struct text_owner *owner)
{
    int64_t batch = (int64_t)database_run(
        database, "INSERT INTO text_batches (uid, begun_ns, bytes) VALUES (?, ?, 0) RETURNING row",
        SQL_VALUES(SQL_INT(owner->uid), SQL_INT(owner->start_ns)));
    text_table_use(database, owner->segment, batch);
    return batch;
}

int64_t text_table_add(struct database *database, struct block_packer *packer, const struct text_owner *owner,
                       int64_t batch, const struct new_text *texts, size_t count)
{
    for (size_t next = 0; next < count;) {
        AUTO_BUFFER struct buffer plain = {0}, packed = {0};
        if (!batch || !reopen_batch(database, packer, batch, &plain))
            batch = begin_batch(database, owner);
        uint64_t position = 0;
        for (size_t i = 0; i < plain.size; i++)
            position += !plain.data[i];
        do {
            database_run(
                database, "INSERT OR IGNORE INTO texts VALUES (?, ?, ?, ?)",
                SQL_VALUES(SQL_INT(owner->uid), SQL_SIGNED(texts[next].key), SQL_INT(batch), SQL_INT(position++)));
            buffer_append(&plain, texts[next].text, strlen(texts[next].text) + 1);
        } while (++next < count && plain.size < FULL_BATCH_BYTES);
        block_compress(packer, NULL, &plain, &packed);
        database_run(database, "UPDATE text_batches SET bytes = ?, data = ? WHERE row = ?",
                     SQL_VALUES(SQL_INT(BATCH_OVERHEAD + position * TEXT_OVERHEAD + packed.size), SQL_BLOB(&packed),
                                SQL_INT(batch)));
        batch = plain.size < FULL_BATCH_BYTES ? batch : 0;
    }
    return batch;
}
