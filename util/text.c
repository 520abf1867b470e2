#include "util/text.h"

#include "util/memory.h"

#include <stdbool.h>
#include <string.h>

enum {
    REPLACEMENT = 0xFFFD,
    LAST_CHARACTER = 0x10FFFF
};

static bool is_surrogate(uint32_t code)
{
    return code >= 0xD800 && code <= 0xDFFF;
}

static bool is_continuation(unsigned char byte)
{
    return (byte & 0xC0) == 0x80;
}

void text_append_character(struct buffer *text, uint32_t code)
{
    if (code < 0x20 || (code >= 0x7F && code < 0xA0)) {
        buffer_printf(text, "\\x%02X", code);
        return;
    }
    if ((code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069)) {
        buffer_printf(text, "\\u%04X", code);
        return;
    }
    if (code > LAST_CHARACTER || is_surrogate(code) || code == 0xFFFE || code == 0xFFFF)
        code = REPLACEMENT;

    static const unsigned char lead[] = {0, 0, 0xC0, 0xE0, 0xF0};
    unsigned char bytes[4];
    size_t size = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    for (size_t i = size - 1; i > 0; i--, code >>= 6)
        bytes[i] = 0x80 | (code & 0x3F);
    bytes[0] = lead[size] | code;
    buffer_append(text, bytes, size);
}

/* Returns the length of the UTF-8 sequence at `bytes`, or 0 if it is invalid. */
static size_t decode(const unsigned char *bytes, size_t available, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0];
    if (*code < 0x80)
        return 1;
    size_t size = 2 + (*code >= 0xE0) + (*code >= 0xF0);
    if (*code < 0xC0 || *code >= 0xF8 || size > available)
        return 0;
    *code &= 0x7F >> size;
    for (size_t i = 1; i < size; i++) {
        if (!is_continuation(bytes[i]))
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    return *code >= smallest[size] && *code <= LAST_CHARACTER && !is_surrogate(*code) ? size : 0;
}

void text_append_bytes(struct buffer *text, const void *bytes, size_t size)
{
    const unsigned char *source = bytes;
    size_t plain = 0;
    while (plain < size && source[plain] >= 0x20 && source[plain] < 0x7F)
        plain++;
    buffer_append(text, source, plain);

    uint32_t code;
    bool is_utf8 = true;
    for (size_t at = plain, step; is_utf8 && at < size; at += step) {
        step = decode(source + at, size - at, &code);
        is_utf8 = step > 0;
    }
    for (size_t at = plain; at < size;) {
        code = source[at];
        at += is_utf8 ? decode(source + at, size - at, &code) : 1;
        text_append_character(text, code);
    }
}

char *text_clean(const char *text)
{
    struct buffer clean = {0};
    text_append_bytes(&clean, text, strlen(text));
    return buffer_take(&clean);
}

char *text_clean_lines(const char *text)
{
    struct buffer clean = {0};
    while (*text) {
        size_t length = strcspn(text, "\n\t"), breaks = strspn(text + length, "\n\t");
        text_append_bytes(&clean, text, length);
        buffer_append(&clean, text + length, breaks);
        text += length + breaks;
    }
    return buffer_take(&clean);
}

void text_copy_clean(char *field, size_t field_size, const char *text)
{
    AUTO_FREE char *clean = text_clean(text);
    size_t size = strnlen(clean, field_size - 1);
    while (size > 0 && is_continuation(clean[size]))
        size--;
    memcpy(field, clean, size);
    field[size] = '\0';
}
