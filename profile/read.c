#include "profile/read.h"

#include "profile/readers/reading.h"
#include "profile/unpack.h"
#include "util/gzip.h"

#include <errno.h>
#include <iconv.h>

#define KNOWN_FORMATS "the formats that can be read are " READ_FORMATS

/* A download of a pprof file may be compressed once more. */
#define MOST_GZIP_LAYERS 2

/* A pprof file has a control character within its first fields. */
#define BINARY_PROBE_SIZE 64

#define JSON_PROBE_LINES 20

static bool starts_with(const char *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static bool is_utf16(const char *bytes, size_t size)
{
    return starts_with(bytes, size, "\xFF\xFE") || starts_with(bytes, size, "\xFE\xFF");
}

/* As PowerShell writes what is redirected. */
static int convert_utf16(struct buffer *text, const char *bytes, size_t size, struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return error_set(error, -ENOTSUP, "it is UTF-16, which this system cannot convert; save it as UTF-8");
    char *next = (char *)bytes;
    for (bool has_more = true; has_more;) {
        char block[4096], *out = block;
        size_t room = sizeof block;
        has_more = iconv(converter, &next, &size, &out, &room) == (size_t)-1 && errno == E2BIG;
        buffer_append(text, block, out - block);
    }
    iconv_close(converter);
    return size ? error_set(error, -EBADMSG, "byte %td: the UTF-16 text is damaged", next - bytes) : 0;
}

static const char *describe_foreign(const char *bytes, size_t size)
{
    static const char *const signatures[][2] = {
        {"\x28\xB5\x2F\xFD", "compressed with zstd; uncompress it first"},
        {"\xFD\x37zXZ", "compressed with xz; uncompress it first"},
        {"BZh91AY", "compressed with bzip2; uncompress it first"},
        {"PK\x03\x04", "a zip archive; unpack it first"},
        {"PERFILE2", "perf's own data; fold its stacks first"},
        {"<?xml", "XML, such as a flamegraph; " KNOWN_FORMATS},
        {"<svg", "a picture; " KNOWN_FORMATS},
        {"<!DOCTYPE", "a web page; " KNOWN_FORMATS},
    };
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (starts_with(bytes, size, signatures[i][0]))
            return signatures[i][1];
    }
    return NULL;
}

static bool is_binary(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && i < BINARY_PROBE_SIZE; i++) {
        if ((unsigned char)bytes[i] < ' ' && (!bytes[i] || !strchr("\t\n\r\x1A", bytes[i])))
            return true;
    }
    return false;
}

/* Folded stacks may begin with a bracket too: [lost], {main}. */
static bool is_json(const char *bytes, size_t size)
{
    char start[2] = {0};
    for (size_t i = 0, count = 0; i < size && count < sizeof start; i++) {
        if (!strchr(" \t\r\n", bytes[i]))
            start[count++] = bytes[i];
    }
    return (start[0] == '{' && (start[1] == '"' || start[1] == '}')) || (start[0] == '[' && start[1] == '{');
}

/* Such as a comment, a Markdown fence or a message that was redirected with it. Returns the JSON's line, or 0. */
static int find_json_after_text(const char *bytes, size_t size)
{
    const char *end = bytes + size;
    for (int line = 2; line <= JSON_PROBE_LINES && (bytes = memchr(bytes, '\n', end - bytes)); line++) {
        bytes++;
        if (bytes < end && *bytes == '{' && is_json(bytes, end - bytes))
            return line;
    }
    return 0;
}

static int read_uncompressed(struct reading *reading, const char *bytes, size_t size, struct error *error)
{
    AUTO_BUFFER struct buffer converted = {0};
    if (is_utf16(bytes, size)) {
        if (convert_utf16(&converted, bytes, size, error) < 0)
            return -EBADMSG;
        bytes = converted.data;
        size = converted.size;
    }
    if (starts_with(bytes, size, UTF8_MARK)) {
        bytes += strlen(UTF8_MARK);
        size -= strlen(UTF8_MARK);
    }
    const char *foreign = describe_foreign(bytes, size);
    if (foreign)
        return error_set(error, -EBADMSG, "it is %s", foreign);
    if (is_binary(bytes, size))
        return pprof_read(reading, bytes, size, error);
    if (is_json(bytes, size))
        return speedscope_read(reading, bytes, size, error);
    int result = raw_read(reading, bytes, size, error), line = result < 0 ? find_json_after_text(bytes, size) : 0;
    return line ? error_set(error, result, "line %d: JSON begins here, after other text; remove that text", line)
                : result;
}

/* Refuses what the first bytes of a large file already show to be no profile. */
static int check_head(const char *bytes, size_t size, struct error *error)
{
    if (gzip_has_magic(bytes, size) || is_utf16(bytes, size))
        return 0;
    size_t mark_size = starts_with(bytes, size, UTF8_MARK) ? strlen(UTF8_MARK) : 0;
    bool is_foreign = describe_foreign(bytes + mark_size, size - mark_size);
    if (!is_foreign && is_binary(bytes, size))
        return pprof_may_begin_with(bytes, size)
                   ? 0
                   : error_set(error, -EBADMSG,
                               "it is binary, but not pprof; " KNOWN_FORMATS ", of no more than 1 GiB");
    if (is_json(bytes + mark_size, size - mark_size))
        return 0;
    /* The last line may be cut anywhere. A frame and a weight complete it, and leave a name that is too long so. */
    AUTO_BUFFER struct buffer lines = {0};
    buffer_append(&lines, bytes, size);
    buffer_append_text(&lines, ";end 1");
    struct reading reading;
    reading_begin(&reading);
    int result = read_uncompressed(&reading, lines.data, lines.size, error);
    reading_free(&reading);
    return result;
}

int profile_read(struct profile **result, const void *bytes, size_t size, const struct read_options *options,
                 struct error *error)
{
    AUTO_BUFFER struct buffer expanded = {0};
    for (int layer = 0; layer < MOST_GZIP_LAYERS && gzip_has_magic(bytes, size); layer++) {
        struct buffer inner = {0};
        int code = unpack_gzip(&inner, bytes, size, check_head, error);
        buffer_free(&expanded);
        expanded = inner;
        if (code < 0)
            return code;
        bytes = expanded.data;
        size = expanded.size;
    }

    struct reading reading;
    reading_begin(&reading);
    if (options)
        reading.options = *options;
    int code = read_uncompressed(&reading, size ? bytes : "", size, error);
    if (code == 0)
        code = reading_finish(&reading, result, error);
    reading_free(&reading);
    return code;
}

int profile_read_file(struct profile **result, const char *path, const struct read_options *options,
                      struct error *error)
{
    AUTO_BUFFER struct buffer contents = {0};
    struct error cause;
    int code = unpack_file(&contents, path, check_head, &cause);
    if (code == 0)
        code = profile_read(result, contents.data, contents.size, options, &cause);
    if (code < 0)
        error_set(error, code, "cannot read %.200s: %s", strcmp(path, "-") ? path : "standard input", cause.message);
    return code;
}
