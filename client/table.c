#include "client/table.h"

#include <locale.h>
#include <stdarg.h>
#include <stdint.h>
#include <wchar.h>

void table_add(struct table *table, const char *format, ...)
{
    char *cell;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&cell, format, arguments);
    va_end(arguments);
    ARRAY_PUSH(&table->cells, size < 0 ? xstrdup("") : cell);
}

void table_print(struct table *table, FILE *out)
{
    size_t count = strlen(table->alignment);
    AUTO_FREE size_t *widths = xcalloc(count, sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t width = text_columns(table->cells.items[i]);
        widths[i % count] = width > widths[i % count] ? width : widths[i % count];
    }
    int owed = 0; /* blanks are printed only when text follows them */
    for (size_t i = 0; i < table->cells.count; i++) {
        char *cell = table->cells.items[i];
        int padding = (int)(widths[i % count] - text_columns(cell));
        int before = table->alignment[i % count] == 'r' ? padding : 0;
        if (*cell)
            fprintf(out, "%*s%s", owed + before, "", cell);
        owed = (*cell ? padding - before : owed + padding) + 2;
        if (i % count == count - 1) {
            fputc('\n', out);
            owed = 0;
        }
        free(cell);
    }
    ARRAY_FREE(&table->cells);
}

/* Our text is UTF-8 whatever the user's locale is. */
static size_t measure(const char *text, size_t most_columns, size_t *columns)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t before = uselocale(utf8);
    size_t at = 0;
    for (*columns = 0; text[at];) {
        wchar_t character = L'?';
        size_t size = mbrtowc(&character, text + at, MB_CUR_MAX, &(mbstate_t){0});
        size_t width = wcwidth(character) < 0 ? 1 : wcwidth(character);
        if (*columns + width > most_columns)
            break;
        *columns += width;
        at += size > MB_CUR_MAX ? 1 : size;
    }
    uselocale(before);
    return at;
}

size_t text_columns(const char *text)
{
    size_t columns;
    measure(text, SIZE_MAX, &columns);
    return columns;
}

size_t text_bytes_fitting(const char *text, size_t columns)
{
    return measure(text, columns, &(size_t){0});
}
