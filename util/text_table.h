/* Numbers texts in the order in which they come, for a file's table of strings. A zeroed table is empty. */
#pragma once

#include "util/array.h"
#include "util/map.h"

struct text_table {
    ARRAY(char *) texts;
    struct map numbers;
};

/* Copies a text that is new. NULL counts as "". */
uint32_t text_table_index(struct text_table *table, const char *text);
void text_table_free(struct text_table *table);
