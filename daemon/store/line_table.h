/* The table `lines`: for the method versions of a segment, the line of each pc and the numbers of their blocks. */
#pragma once

#include "cog/source/listing.h"
#include "daemon/store/database.h"

struct line_record {
    uint32_t number; /* of the method in its segment */
    /* Tells it from other versions of the method: a hash of its text, or without one of its code. */
    uint32_t tag;
    struct cog_listing listing; /* its text is not stored here */
};

struct line_records {
    ARRAY(struct line_record) all;
};

/* Adds one row to the segment, and to its size. The records are in the order of their numbers, and may replace earlier
 * ones. */
void line_table_append(struct database *database, int64_t segment, const struct line_records *records);

struct line_rows {
    ARRAY(struct buffer) all;
};

struct line_rows line_table_load(struct database *database, int64_t segment);

/* Frees the rows. The records are in the order of their numbers, and a listing without a fault has an empty text.
 * Returns false if some were damaged, and are left out. */
bool line_rows_read(struct line_rows *rows, struct line_records *records);
const struct line_record *line_records_find(const struct line_records *records, uint32_t number);
void line_records_free(struct line_records *records);

/* For a segment that has been merged, and whose size is that of its blocks: keeps the records whose numbers are keys of
 * `is_used`. */
void line_table_prune(struct database *database, int64_t segment, const struct map *is_used);
