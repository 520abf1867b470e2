#include "util/text_table.h"

uint32_t text_table_index(struct text_table *table, const char *text)
{
    text = text ? text : "";
    uint64_t key = hash_text(0, text);
    for (uint64_t found; (found = map_get(&table->numbers, key)); key++) {
        if (strcmp(table->texts.items[found - 1], text) == 0)
            return found - 1;
    }
    ARRAY_PUSH(&table->texts, xstrdup(text));
    map_put(&table->numbers, key, table->texts.count);
    return table->texts.count - 1;
}

void text_table_free(struct text_table *table)
{
    ARRAY_FOREACH (text, &table->texts)
        free(*text);
    ARRAY_FREE(&table->texts);
    map_free(&table->numbers);
}
