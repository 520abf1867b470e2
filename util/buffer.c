#include "util/buffer.h"

#include "util/array.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    READ_SIZE = 16384
};

static char *make_room(struct buffer *buffer, size_t size)
{
    buffer->data = array_grown(buffer->data, &buffer->capacity, buffer->size + size + 1, 1);
    return buffer->data + buffer->size;
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    char *end = make_room(buffer, size);
    if (size)
        memcpy(end, bytes, size);
    end[size] = '\0';
    buffer->size += size;
}

void buffer_append_text(struct buffer *buffer, const char *text)
{
    buffer_append(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(make_room(buffer, room), room + 1, format, arguments);
        va_end(arguments);
        if (length < 0) {
            buffer->data[buffer->size] = '\0';
            return;
        }
        if ((size_t)length <= room) {
            buffer->size += length;
            return;
        }
        room = length;
    }
}

int buffer_read(struct buffer *buffer, int fd, size_t limit)
{
    for (;;) {
        ssize_t size = read(fd, make_room(buffer, READ_SIZE), READ_SIZE);
        buffer->size += size > 0 ? size : 0;
        buffer->data[buffer->size] = '\0';
        if (buffer->size > limit)
            return -EFBIG;
        if (size == 0)
            return 0;
        if (size < 0 && errno != EINTR)
            return -errno;
    }
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : xstrdup("");
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
