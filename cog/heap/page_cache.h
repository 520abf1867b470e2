/* Turns the many small reads of a walk into a few whole pages, so that it fits between two scavenges. */
#pragma once

#include "cog/memory.h"
#include "cog/x86_64.h"

enum {
    COG_CACHED_PAGES = 256,
    COG_PAGE_TAGS = 2 * COG_CACHED_PAGES,
};

struct cog_page_cache {
    struct cog_memory memory; /* first, so that its callback finds the rest */
    struct cog_memory *source;
    u64 misses;
    u64 tags[COG_PAGE_TAGS];   /* a hash table of pages' numbers + 1 */
    u16 places[COG_PAGE_TAGS]; /* for each tag, an index into `pages` */
    u16 count;
    u8 pages[COG_CACHED_PAGES][MEMORY_PAGE_SIZE];
};

/* To be given to free(). */
struct cog_page_cache *cog_page_cache_new(struct cog_memory *source);
void cog_page_cache_empty(struct cog_page_cache *cache);
