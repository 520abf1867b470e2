/* Text in aligned columns. */
#pragma once

#include "util/array.h"

#include <stdio.h>

struct table {
    const char *alignment; /* a letter for each column: l or r */
    ARRAY(char *) cells;   /* row by row */
};

void table_add(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Also empties the table. */
void table_print(struct table *table, FILE *out);

/* The columns that UTF-8 text takes on a terminal. */
size_t text_columns(const char *text);

/* How many bytes of `text` fit in `columns`. */
size_t text_bytes_fitting(const char *text, size_t columns);
