#include "cog/heap/page_cache.h"

#include "util/memory.h"

#include <string.h>

static size_t find_tag(const struct cog_page_cache *cache, u64 number)
{
    size_t index = (number * 0x9E3779B97F4A7C15 >> 32) % COG_PAGE_TAGS;
    while (cache->tags[index] && cache->tags[index] != number + 1)
        index = (index + 1) % COG_PAGE_TAGS;
    return index;
}

/* No page pushes out another while there is room: a VM's zones begin at round addresses, and would all want one place.
 */
static const u8 *page_at(struct cog_page_cache *cache, u64 number)
{
    size_t index = find_tag(cache, number);
    if (cache->tags[index])
        return cache->pages[cache->places[index]];
    cache->misses++;
    if (cache->count == COG_CACHED_PAGES) {
        cog_page_cache_empty(cache);
        index = find_tag(cache, number);
    }
    if (!cache->source->read(cache->source, cache->pages[cache->count], MEMORY_PAGE_SIZE, number * MEMORY_PAGE_SIZE))
        return NULL;
    cache->tags[index] = number + 1;
    cache->places[index] = cache->count;
    return cache->pages[cache->count++];
}

static bool read_cached(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    for (size_t done = 0, part; done < size; done += part) {
        const u8 *page = page_at((struct cog_page_cache *)memory, (address + done) / MEMORY_PAGE_SIZE);
        if (!page)
            return false;
        size_t offset = (address + done) % MEMORY_PAGE_SIZE;
        part = size - done < MEMORY_PAGE_SIZE - offset ? size - done : MEMORY_PAGE_SIZE - offset;
        memcpy((u8 *)to + done, page + offset, part);
    }
    return true;
}

struct cog_page_cache *cog_page_cache_new(struct cog_memory *source)
{
    /* Not cleared, so that pages which are never used cost nothing. */
    struct cog_page_cache *cache = xreallocarray(NULL, 1, sizeof *cache);
    cache->memory.read = read_cached;
    cache->source = source;
    cache->misses = 0;
    cog_page_cache_empty(cache);
    return cache;
}

void cog_page_cache_empty(struct cog_page_cache *cache)
{
    memset(cache->tags, 0, sizeof cache->tags);
    cache->count = 0;
}
