#include "daemon/config_file.h"

#include "util/buffer.h"
#include "util/memory.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define BLANKS " \t"

enum {
    MAX_FILE_SIZE = 1 << 20,
};

static char *skip_blanks(char *text)
{
    return text + strspn(text, BLANKS);
}

static bool is_comment_or_end(const char *text)
{
    return !*text || *text == '#' || *text == ';';
}

/* Cuts the value out of the rest of a line, in place. */
static int read_value(char *text, const char **value, struct error *error)
{
    if (*text == '"' || *text == '\'') {
        char *end = strrchr(text + 1, *text);
        for (char *quote = text; (quote = strchr(quote + 1, *text));) {
            if (is_comment_or_end(skip_blanks(quote + 1))) {
                *quote = '\0';
                *value = text + 1;
                return 0;
            }
        }
        return error_set(error, -EINVAL, end ? "there is more after the closing quote" : "the quote is not closed");
    }
    /* A # begins a comment only after a blank, so that a path or a label may hold one. */
    size_t length = 0;
    for (size_t i = 0; text[i] && !(text[i] == '#' && (i == 0 || isblank((unsigned char)text[i - 1]))); i++)
        length = isblank((unsigned char)text[i]) ? length : i + 1;
    text[length] = '\0';
    *value = text;
    return 0;
}

static int read_line(char *line, struct config_setting *setting, struct error *error)
{
    char *key = skip_blanks(line);
    if (is_comment_or_end(key))
        return 0;
    if (*key == '[')
        return error_set(error, -EINVAL, "this file has no sections; remove the line");
    key += strncmp(key, "--", 2) == 0 ? 2 : 0;
    char *key_end = key + strcspn(key, BLANKS "=:"), *rest = skip_blanks(key_end);
    if (key == key_end)
        return error_set(error, -EINVAL, "the line has no key; write 'key = value'");

    bool has_value = !is_comment_or_end(rest);
    /* After a blank, a colon belongs to the value, as in `listen :8710`. */
    rest = *rest == '=' || (*rest == ':' && (rest == key_end || isblank((unsigned char)rest[1])))
               ? skip_blanks(rest + 1)
               : rest;
    *key_end = '\0';
    for (char *letter = key; *letter; letter++)
        *letter = (char)(*letter == '_' ? '-' : tolower((unsigned char)*letter));
    setting->key = key;
    return has_value ? read_value(rest, &setting->value, error) : 0;
}

/* Text that was pasted from a web page has no-break spaces. */
static void replace_no_break_spaces(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        bool is_no_break = strncmp(from, "\xc2\xa0", 2) == 0;
        *to++ = (char)(is_no_break ? ' ' : *from);
        from += is_no_break;
    }
    *to = '\0';
}

static int read_text(const char *path, struct buffer *text, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    int result = fd < 0 ? -errno : buffer_read(text, fd, MAX_FILE_SIZE);
    buffer_append_text(text, "");
    if (result < 0)
        return error_set(error, result, "cannot read the config file %s: %s", path, strerror(-result));
    if (strlen(text->data) != text->size)
        return error_set(error, -EINVAL, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    replace_no_break_spaces(text->data);
    return 0;
}

int config_file_read(const char *path, config_visitor *visit, void *context, struct error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    AUTO_BUFFER struct buffer text = {0};
    int result = read_text(path, &text, error);
    if (result < 0)
        return result;

    char *line = text.data;
    line += strncmp(line, byte_order_mark, strlen(byte_order_mark)) == 0 ? strlen(byte_order_mark) : 0;
    for (unsigned number = 1; *line; number++) {
        char *end = line + strcspn(line, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        struct config_setting setting = {.line = number};
        result = read_line(line, &setting, error);
        if (result == 0 && setting.key)
            result = visit(context, &setting, error);
        if (result < 0)
            return error_set(error, result, "%s, line %u: %s", path, number, error->message);
        line = next;
    }
    return 0;
}
