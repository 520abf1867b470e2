#include "util/quote.h"

#include "util/buffer.h"
#include "util/memory.h"

#include <string.h>

char *quote_json(const char *text)
{
    struct buffer quoted = {0};
    buffer_append_text(&quoted, "\"");
    for (; text && *text; text++) {
        if ((unsigned char)*text < ' ')
            buffer_printf(&quoted, "\\u%04x", (unsigned)*text);
        else if (*text == '"' || *text == '\\')
            buffer_printf(&quoted, "\\%c", *text);
        else
            buffer_append(&quoted, text, 1);
    }
    buffer_append_text(&quoted, "\"");
    return buffer_take(&quoted);
}

void quote_write_json(FILE *out, const char *text)
{
    AUTO_FREE char *quoted = quote_json(text);
    fputs(quoted, out);
}

void quote_write_xml(FILE *out, const char *text)
{
    static const char special[] = "<>&\"";
    static const char *const entities[] = {"&lt;", "&gt;", "&amp;", "&quot;"};
    while (*text) {
        size_t plain = strcspn(text, special);
        fwrite(text, 1, plain, out);
        text += plain;
        if (*text)
            fputs(entities[strchr(special, *text++) - special], out);
    }
}

void write_decimal(FILE *out, uint64_t number)
{
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + number % 10);
        number /= 10;
    } while (number);
    fwrite_unlocked(digits + start, 1, sizeof digits - start, out);
}
