#include "util/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void (*end_without_memory)(void) = abort;

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("st-spy: out of memory\n", stderr);
        end_without_memory();
        __builtin_unreachable();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return or_abort(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
    return or_abort(reallocarray(memory, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *memory, size_t size)
{
    void *copy = xreallocarray(NULL, size, 1);
    return size ? memcpy(copy, memory, size) : copy;
}

char *xstrdup(const char *text)
{
    return xmemdup(text, strlen(text) + 1);
}

char *xasprintf(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return or_abort(length < 0 ? NULL : text);
}
