#include "cog/graph/addresses.h"

enum {
    CHUNK_WORDS = 1 << 15,
    MAX_CHUNKS = COG_NO_NODE / CHUNK_WORDS,
    GROUP_WORDS = 32,
};

struct cog_word_group {
    u32 starts, earlier_starts;
};

void cog_addresses_drop_index(struct cog_addresses *addresses)
{
    free(addresses->groups);
    free(addresses->nodes_by_address);
    addresses->groups = NULL;
    addresses->nodes_by_address = NULL;
    addresses->group_count = 0;
}

void cog_addresses_clear(struct cog_addresses *addresses)
{
    ARRAY_FREE(&addresses->of_nodes);
    ARRAY_FREE(&addresses->chunks);
    map_free(&addresses->chunk_numbers);
    cog_addresses_drop_index(addresses);
    *addresses = (struct cog_addresses){0};
}

u32 cog_address_shorten(struct cog_addresses *addresses, u64 address)
{
    u64 chunk = address / WORD / CHUNK_WORDS;
    __auto_type recent = &addresses->recent[chunk % COUNT_OF(addresses->recent)];
    if (recent->chunk != chunk || !recent->number) {
        u32 number = map_get(&addresses->chunk_numbers, chunk);
        if (!number && addresses->chunks.count == MAX_CHUNKS)
            return COG_NO_NODE;
        if (!number) {
            ARRAY_PUSH(&addresses->chunks, chunk);
            map_put(&addresses->chunk_numbers, chunk, number = addresses->chunks.count);
        }
        recent->chunk = chunk;
        recent->number = number;
    }
    return (recent->number - 1) * CHUNK_WORDS + address / WORD % CHUNK_WORDS;
}

u64 cog_address_of_node(const struct cog_addresses *addresses, u32 node)
{
    return node < addresses->of_nodes.count ? cog_address_lengthen(addresses, addresses->of_nodes.items[node]) : 0;
}

u64 cog_address_lengthen(const struct cog_addresses *addresses, u32 shortened)
{
    return (addresses->chunks.items[shortened / CHUNK_WORDS] * CHUNK_WORDS + shortened % CHUNK_WORDS) * WORD;
}

static u32 *entry_at(const struct cog_addresses *addresses, u32 shortened)
{
    if (shortened / GROUP_WORDS >= addresses->group_count)
        return NULL;
    struct cog_word_group group = addresses->groups[shortened / GROUP_WORDS];
    u32 bit = 1U << shortened % GROUP_WORDS;
    return group.starts & bit
               ? &addresses->nodes_by_address[group.earlier_starts + __builtin_popcount(group.starts & (bit - 1))]
               : NULL;
}

void cog_addresses_index(struct cog_addresses *addresses, struct cog_graph *graph)
{
    addresses->group_count = addresses->chunks.count * (CHUNK_WORDS / GROUP_WORDS);
    addresses->groups = xcalloc(addresses->group_count, sizeof *addresses->groups);
    ARRAY_FOREACH (shortened, &addresses->of_nodes)
        addresses->groups[*shortened / GROUP_WORDS].starts |= 1U << *shortened % GROUP_WORDS;
    u32 count = 0;
    for (size_t i = 0; i < addresses->group_count; i++) {
        if (addresses->groups[i].starts)
            addresses->groups[i].earlier_starts = count;
        count += __builtin_popcount(addresses->groups[i].starts);
    }
    addresses->nodes_by_address = xcalloc(count, sizeof(u32));
    for (u32 node = 0; node < addresses->of_nodes.count; node++) {
        u32 *entry = entry_at(addresses, addresses->of_nodes.items[node]);
        if (*entry)
            graph->nodes.items[*entry - 1] = (struct cog_node){COG_NO_KIND, 0};
        *entry = node + 1;
    }
}

u32 cog_node_at_short(const struct cog_addresses *addresses, u32 shortened)
{
    const u32 *entry = entry_at(addresses, shortened);
    return entry ? *entry - 1 : COG_NO_NODE;
}

u32 cog_node_at(struct cog_addresses *addresses, u64 address)
{
    return is_pointer(address) ? cog_node_at_short(addresses, cog_address_shorten(addresses, address)) : COG_NO_NODE;
}
