/* Allocation and scope-bound cleanup.
 *
 * Every size that comes from outside is bounded before it gets here, so a failed allocation means that the host is
 * out of memory. These functions then end the program instead of making each caller handle it. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* What ends the program then: abort(), unless main() sets something else that does not return. */
extern void (*end_without_memory)(void);

void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* What the C library needs for an allocation of that size. */
static inline size_t allocation_bytes(size_t size)
{
    return size + 2 * sizeof(size_t);
}

static inline void free_at_scope_end(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_at_scope_end(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

#define AUTO_FREE __attribute__((cleanup(free_at_scope_end)))
#define AUTO_CLOSE __attribute__((cleanup(close_at_scope_end)))

/* Hands a descriptor over, so that AUTO_CLOSE leaves it open. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}
