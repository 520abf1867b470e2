#include "daemon/store/line_table.h"

#include "daemon/store/bit_coder.h"
#include "daemon/store/schema.h"
#include "daemon/store/stable_hash.h"

enum {
    ROW_OVERHEAD = 20,
    CHECKSUM_SIZE = 4,
    MAX_ROW_ITEMS = 1 << 22, /* records, lines and blocks together: a few bytes could claim many more */
};

struct row_coder {
    struct bit_coder bits;
    size_t items;
    uint32_t last_number;
    struct number_odds count, number, fault, line_count, block_count, block_number;
    struct number_odds block_step, first_pc[2], pc_step, line[2];
    struct odds has_line;
};

/* While reading, it makes room for them. */
#define CODE_COUNT(coder, odds, array)                                                                                 \
    do {                                                                                                               \
        size_t coded = code_number(&(coder)->bits, odds, (array)->count);                                              \
        if (!(coder)->bits.out && ((coder)->items += coded) > MAX_ROW_ITEMS) {                                         \
            (coder)->bits.in->failed = true;                                                                           \
        } else if (!(coder)->bits.out) {                                                                               \
            (array)->items = xcalloc(coded + 1, ARRAY_ITEM_SIZE(array));                                               \
            (array)->count = (array)->capacity = coded;                                                                \
        }                                                                                                              \
    } while (0)

static void code_lines(struct row_coder *coder, struct cog_listing *listing)
{
    struct bit_coder *bits = &coder->bits;
    struct cog_line last = {0};
    CODE_COUNT(coder, &coder->line_count, &listing->lines);
    ARRAY_FOREACH (entry, &listing->lines) {
        struct cog_line coded = last;
        coded.spot.block += code_number(bits, &coder->block_step, entry->spot.block - last.spot.block);
        bool is_first = entry == listing->lines.items;
        if (is_first || coded.spot.block != last.spot.block)
            coded.spot.pc = code_number(bits, &coder->first_pc[is_first], entry->spot.pc);
        else
            coded.spot.pc += code_number(bits, &coder->pc_step, entry->spot.pc - last.spot.pc);
        bool has_line = code_bit(bits, &coder->has_line, entry->line != 0);
        if (has_line)
            coded.line = code_difference(bits, &coder->line[is_first], entry->line, last.line);
        last = coded;
        /* A listing that is being written is shared with other threads. */
        if (!bits->out)
            *entry = (struct cog_line){coded.spot, has_line ? coded.line : 0};
    }
    CODE_COUNT(coder, &coder->block_count, &listing->block_numbers);
    for (size_t i = 0; i < listing->block_numbers.count; i++) {
        uint32_t number = code_difference(bits, &coder->block_number, listing->block_numbers.items[i], i + 1);
        if (!bits->out)
            listing->block_numbers.items[i] = number;
    }
}

static void code_record(struct row_coder *coder, struct line_record *record)
{
    struct bit_coder *bits = &coder->bits;
    record->number = coder->last_number += code_number(bits, &coder->number, record->number - coder->last_number);
    record->tag = code_even_bits(bits, 32, record->tag);
    uint32_t fault = code_number(bits, &coder->fault, record->listing.fault);
    /* A later release may know more reasons. */
    record->listing.fault = fault < COG_LISTING_FAULT_COUNT ? fault : COG_TEXT_WAS_NOT_READ;
    if (fault == COG_LISTED)
        code_lines(coder, &record->listing);
}

static uint32_t checksum_of(const char *bytes, size_t size)
{
    return stable_hash_folded(stable_hash(bytes, size));
}

void line_table_append(struct database *database, int64_t segment, const struct line_records *records)
{
    if (!records->all.count)
        return;
    AUTO_BUFFER struct buffer data = {0};
    struct row_coder coder = {.bits = bit_coder_writing(&data)};
    code_number(&coder.bits, &coder.count, records->all.count);
    ARRAY_FOREACH (record, &records->all) {
        struct line_record copy = *record;
        code_record(&coder, &copy);
    }
    bit_coder_end_writing(&coder.bits);
    uint32_t checksum = checksum_of(data.data, data.size);
    buffer_append(&data, &checksum, CHECKSUM_SIZE);
    database_run(database,
                 "INSERT INTO lines SELECT ifnull(max(row) + 1, ?1 << 20), ?2 FROM lines WHERE " LINES_OF("?1"),
                 SQL_VALUES(SQL_INT(segment), SQL_BLOB(&data)));
    database_run(database,
                 "UPDATE segments SET bytes = bytes + ?1, detail_bytes = ifnull(detail_bytes, 0) + ?1 WHERE row = ?2",
                 SQL_VALUES(SQL_INT(ROW_OVERHEAD + data.size), SQL_INT(segment)));
}

struct line_rows line_table_load(struct database *database, int64_t segment)
{
    struct line_rows found = {0};
    if (!schema_has_details(database))
        return found;
    AUTO_ROWS sqlite3_stmt *rows = database_query(
        database, "SELECT data FROM lines WHERE " LINES_OF("?1") " ORDER BY row", SQL_VALUES(SQL_INT(segment)));
    while (database_next(database, rows)) {
        struct buffer data = {0};
        column_append(rows, 0, &data);
        ARRAY_PUSH(&found.all, data);
    }
    return found;
}

static int compare_numbers(const void *left, const void *right)
{
    const struct line_record *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/* `places` has each number's index in `records`, + 1. */
static bool read_row(const struct buffer *data, struct line_records *records, struct map *places)
{
    if (data->size < CHECKSUM_SIZE)
        return false;
    struct byte_reader bytes = {.next = (const uint8_t *)data->data, .left = data->size - CHECKSUM_SIZE};
    uint32_t checksum = checksum_of(data->data, bytes.left);
    if (memcmp(&checksum, data->data + bytes.left, CHECKSUM_SIZE) != 0)
        return false;
    struct row_coder coder = {.bits = bit_coder_reading(&bytes)};
    for (uint32_t left = code_number(&coder.bits, &coder.count, 0); left > 0 && !bytes.failed; left--) {
        struct line_record record = {0};
        code_record(&coder, &record);
        if (bytes.failed) {
            cog_listing_clear(&record.listing);
            break;
        }
        record.listing.text = record.listing.fault ? NULL : xstrdup("");
        uint64_t place = map_get(places, record.number);
        if (place) {
            cog_listing_clear(&records->all.items[place - 1].listing);
            records->all.items[place - 1] = record;
        } else {
            ARRAY_PUSH(&records->all, record);
            map_put(places, record.number, records->all.count);
        }
    }
    return !bytes.failed;
}

bool line_rows_read(struct line_rows *rows, struct line_records *records)
{
    *records = (struct line_records){0};
    struct map places = {0};
    bool is_sound = true;
    ARRAY_FOREACH (data, &rows->all) {
        is_sound &= read_row(data, records, &places);
        buffer_free(data);
    }
    ARRAY_FREE(&rows->all);
    map_free(&places);
    if (records->all.count)
        qsort(records->all.items, records->all.count, sizeof *records->all.items, compare_numbers);
    return is_sound;
}

const struct line_record *line_records_find(const struct line_records *records, uint32_t number)
{
    struct line_record wanted = {.number = number};
    return records->all.count ? bsearch(&wanted, records->all.items, records->all.count, sizeof wanted, compare_numbers)
                              : NULL;
}

void line_records_free(struct line_records *records)
{
    ARRAY_FOREACH (record, &records->all)
        cog_listing_clear(&record->listing);
    ARRAY_FREE(&records->all);
}

void line_table_prune(struct database *database, int64_t segment, const struct map *is_used)
{
    struct line_rows rows = line_table_load(database, segment);
    if (!rows.all.count)
        return;
    struct line_records all, used = {0};
    line_rows_read(&rows, &all);
    ARRAY_FOREACH (record, &all.all) {
        if (map_get(is_used, record->number))
            ARRAY_PUSH(&used.all, *record);
    }
    database_run(database, "DELETE FROM lines WHERE " LINES_OF("?1"), SQL_VALUES(SQL_INT(segment)));
    line_table_append(database, segment, &used);
    ARRAY_FREE(&used.all);
    line_records_free(&all);
}
