/* Growable bytes. A zeroed buffer is empty; after any append, `data` also ends in a NUL that `size` leaves out. */
#pragma once

#include <stddef.h>

struct buffer {
    char *data;
    size_t size, capacity;
};

void buffer_append(struct buffer *buffer, const void *bytes, size_t size);
void buffer_append_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends the rest of `fd`. Returns 0, -EFBIG if the buffer would pass `limit` bytes, or another negative errno. */
int buffer_read(struct buffer *buffer, int fd, size_t limit);

/* Gives the contents away as a string, never NULL, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))
