#include "cog/graph/snapshot.h"

#include "cog/graph/graph.h"

enum {
    MAX_PAGES = (COG_MAX_MOMENT_MIB << 20) / MEMORY_PAGE_SIZE
};

static u8 *page_at(const struct cog_snapshot *snapshot, u64 index)
{
    return snapshot->bytes.items + index * MEMORY_PAGE_SIZE;
}

/* Reads pages whose copies lie side by side in one call. */
static bool read_pages(struct cog_snapshot *snapshot, u64 index, u64 count)
{
    return snapshot->source->read(snapshot->source, page_at(snapshot, index), count * MEMORY_PAGE_SIZE,
                                  snapshot->numbers.items[index] * MEMORY_PAGE_SIZE);
}

/* The earlier copy of a page is left unused. */
bool cog_snapshot_refresh(struct cog_snapshot *snapshot, u64 start, u64 end)
{
    if (start >= end)
        return start == end;
    u64 first = start / MEMORY_PAGE_SIZE, count = (end - 1) / MEMORY_PAGE_SIZE - first + 1;
    u64 index = snapshot->numbers.count;
    snapshot->is_full |= count > MAX_PAGES - index;
    if (snapshot->is_full)
        return false;
    ARRAY_RESERVE(&snapshot->bytes, (index + count) * MEMORY_PAGE_SIZE);
    for (u64 i = 0; i < count; i++)
        ARRAY_PUSH(&snapshot->numbers, first + i);
    if (!read_pages(snapshot, index, count)) {
        snapshot->numbers.count = index;
        return false;
    }
    for (u64 i = 0; i < count; i++)
        map_put(&snapshot->index_by_number, first + i, index + i + 1);
    return true;
}

static bool read_through(struct cog_memory *memory, void *to, size_t size, u64 address)
{
    struct cog_snapshot *snapshot = (struct cog_snapshot *)memory;
    for (u8 *next = to; size > 0;) {
        u64 offset = address % MEMORY_PAGE_SIZE,
            index = map_get(&snapshot->index_by_number, address / MEMORY_PAGE_SIZE);
        u64 part = size < MEMORY_PAGE_SIZE - offset ? size : MEMORY_PAGE_SIZE - offset;
        if (!index && snapshot->is_growing) {
            if (!cog_snapshot_refresh(snapshot, address, address + part))
                return false;
            index = snapshot->numbers.count;
        }
        if (index)
            memcpy(next, page_at(snapshot, index - 1) + offset, part);
        else if ((address >= snapshot->hidden_start && address + part <= snapshot->hidden_end) ||
                 !snapshot->source->read(snapshot->source, next, part, address))
            return false;
        next += part;
        address += part;
        size -= part;
    }
    return true;
}

void cog_snapshot_begin(struct cog_snapshot *snapshot)
{
    snapshot->memory.read = read_through;
    snapshot->is_growing = true;
    snapshot->is_full = false;
    snapshot->numbers.count = 0;
    map_free(&snapshot->index_by_number);
}

void cog_snapshot_clear(struct cog_snapshot *snapshot)
{
    ARRAY_FREE(&snapshot->numbers);
    ARRAY_FREE(&snapshot->bytes);
    map_free(&snapshot->index_by_number);
}

bool cog_snapshot_repeat(struct cog_snapshot *second, struct cog_snapshot *first, size_t count)
{
    second->source = first->source;
    cog_snapshot_begin(second);
    first->is_growing = second->is_growing = false;
    const u64 *numbers = first->numbers.items;
    for (size_t start = 0, end = 1; start < count; end++) {
        if (end < count && numbers[end] == numbers[end - 1] + 1)
            continue;
        if (!cog_snapshot_refresh(second, numbers[start] * MEMORY_PAGE_SIZE, (numbers[end - 1] + 1) * MEMORY_PAGE_SIZE))
            return false;
        start = end;
    }
    second->source = &first->memory;
    return true;
}
