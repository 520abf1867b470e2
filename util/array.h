/* A growable array of any type. A zeroed one is empty. Growing moves the items. */
#pragma once

#include "util/memory.h"

#include <stdint.h>
#include <string.h>

#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

static inline void *array_grown(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = needed > 2 * *capacity ? needed : 2 * *capacity;
    return xreallocarray(items, *capacity, item_size);
}

#define ARRAY_ITEM_SIZE(array) sizeof(__typeof__(*(array)->items))

#define ARRAY_BYTES(array) ((array)->capacity * ARRAY_ITEM_SIZE(array))

#define ARRAY_RESERVE(array, needed)                                                                                   \
    ((array)->items = array_grown((array)->items, &(array)->capacity, (needed), ARRAY_ITEM_SIZE(array)))

#define ARRAY_PUSH(array, ...)                                                                                         \
    do {                                                                                                               \
        __typeof__(*(array)->items) pushed_item = __VA_ARGS__;                                                         \
        ARRAY_RESERVE(array, (array)->count + 1);                                                                      \
        (array)->items[(array)->count++] = pushed_item;                                                                \
    } while (0)

/* Both keep the order of the other items. */
#define ARRAY_INSERT(array, index, ...)                                                                                \
    do {                                                                                                               \
        size_t inserted_at = (index);                                                                                  \
        ARRAY_RESERVE(array, (array)->count + 1);                                                                      \
        memmove((array)->items + inserted_at + 1, (array)->items + inserted_at,                                        \
                ((array)->count++ - inserted_at) * ARRAY_ITEM_SIZE(array));                                            \
        (array)->items[inserted_at] = __VA_ARGS__;                                                                     \
    } while (0)

#define ARRAY_REMOVE(array, index)                                                                                     \
    do {                                                                                                               \
        size_t removed_at = (index);                                                                                   \
        memmove((array)->items + removed_at, (array)->items + removed_at + 1,                                          \
                (--(array)->count - removed_at) * ARRAY_ITEM_SIZE(array));                                             \
    } while (0)

#define ARRAY_FREE(array) (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* For qsort() and bsearch() over 64-bit numbers. */
static inline int by_u64(const void *left, const void *right)
{
    uint64_t a, b;
    memcpy(&a, left, sizeof a);
    memcpy(&b, right, sizeof b);
    return (a > b) - (a < b);
}

/* `item` points to each item in turn. */
#define ARRAY_FOREACH(item, array)                                                                                     \
    for (__typeof__(*(array)->items) *item = (array)->items; item && item < (array)->items + (array)->count; item++)
