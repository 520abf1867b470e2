#include "util/map.h"

#include "util/memory.h"

#include <string.h>
#include <sys/auxv.h>

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
    memcpy(&seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
}

uint64_t hash_word(uint64_t hash, uint64_t word)
{
    __uint128_t product = (__uint128_t)(word ^ seed) * 0x9e3779b97f4a7c15 + (__uint128_t)hash * 0xd6e8feb86659fd93;
    uint64_t folded = (uint64_t)(product >> 64) ^ (uint64_t)product;
    return folded ^ folded >> 29;
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t size)
{
    const unsigned char *next = bytes;
    uint64_t word;
    for (hash += size; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = hash_word(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *next++;
    return hash_word(hash, word);
}

uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, text ? strlen(text) : 0);
}

static size_t home_of(const struct map *map, uint64_t key)
{
    return hash_word(0, key) & (map->capacity - 1);
}

static struct map_entry *entry_for(const struct map *map, uint64_t key)
{
    size_t index = home_of(map, key);
    while (map->entries[index].value && map->entries[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = xcalloc(map->capacity, sizeof *map->entries);
    MAP_FOREACH (entry, &old)
        *entry_for(map, entry->key) = *entry;
    free(old.entries);
}

/* Moves later entries back into the gap, so that no search ends early at it. */
static void remove_entry(struct map *map, size_t gap)
{
    size_t mask = map->capacity - 1;
    for (size_t next = (gap + 1) & mask; map->entries[next].value; next = (next + 1) & mask) {
        if (((next - home_of(map, map->entries[next].key)) & mask) >= ((next - gap) & mask)) {
            map->entries[gap] = map->entries[next];
            gap = next;
        }
    }
    map->entries[gap].value = 0;
    map->count--;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
    return map->count ? entry_for(map, key)->value : 0;
}

void map_prefetch(const struct map *map, uint64_t key)
{
    if (map->count)
        __builtin_prefetch(&map->entries[home_of(map, key)]);
}

void *map_get_pointer(const struct map *map, uint64_t key)
{
    return (void *)(uintptr_t)map_get(map, key);
}

uint64_t map_put(struct map *map, uint64_t key, uint64_t value)
{
    if (2 * (map->count + 1) > map->capacity)
        grow(map);
    struct map_entry *entry = entry_for(map, key);
    uint64_t replaced = entry->value;
    if (value) {
        map->count += !replaced;
        *entry = (struct map_entry){.key = key, .value = value};
    } else if (replaced) {
        remove_entry(map, entry - map->entries);
    }
    return replaced;
}

void *map_put_pointer(struct map *map, uint64_t key, void *pointer)
{
    return (void *)(uintptr_t)map_put(map, key, (uintptr_t)pointer);
}

void map_free(struct map *map)
{
    free(map->entries);
    *map = (struct map){0};
}
