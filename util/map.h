/* A hash table from 64-bit keys to 64-bit values or pointers. A zeroed one is empty.
 *
 * The value 0 means "absent". For wider keys, use a hash as the key and compare what is found: on a mismatch, try the
 * next key, so that two things are never taken as equal on their hash alone. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    uint64_t key;
    union {
        uint64_t value;
        void *pointer;
    };
};

struct map {
    struct map_entry *entries;
    size_t count, capacity;
};

uint64_t map_get(const struct map *map, uint64_t key);
void *map_get_pointer(const struct map *map, uint64_t key);
/* Begins to load the key's entry, so that the cache misses of several look-ups can overlap. */
void map_prefetch(const struct map *map, uint64_t key);

/* Both return what they replace. Putting 0 or NULL removes the key. */
uint64_t map_put(struct map *map, uint64_t key, uint64_t value);
void *map_put_pointer(struct map *map, uint64_t key, void *pointer);

static inline size_t map_bytes(const struct map *map)
{
    return map->capacity * sizeof *map->entries;
}

/* Leaves the map empty and usable. */
void map_free(struct map *map);

/* The map must not change meanwhile. */
#define MAP_FOREACH(entry, map)                                                                                        \
    for (struct map_entry *entry = (map)->entries; entry && entry < (map)->entries + (map)->capacity; entry++)         \
        if (entry->value)

/* Seeded anew in each run, because keys come from other people's programs. Never store a hash. */
uint64_t hash_word(uint64_t hash, uint64_t word);
uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size);
uint64_t hash_text(uint64_t hash, const char *text);
