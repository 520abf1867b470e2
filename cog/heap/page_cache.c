#include "cog/heap/page_cache.h"

#include "util/memory.h"

#include <string.h>

static const u8 *page_at(struct cog_page_cache *cache, u64 number)
{
    size_t index = number % COG_CACHED_PAGES;
    if (cache->tags[index] != number + 1) {
        cache->misses++;
        bool is_read =
            cache->source->read(cache->source, cache->pages[index], MEMORY_PAGE_SIZE, number * MEMORY_PAGE_SIZE);
        cache->tags[index] = is_read ? number + 1 : 0;
    }
    return cache->tags[index] ? cache->pages[index] : NULL;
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
}
