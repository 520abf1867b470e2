#include "daemon/symbolize/address_space.h"

void address_space_free(struct address_space *space)
{
    if (!space)
        return;
    ARRAY_FOREACH (mapping, &space->mappings)
        binary_release(mapping->binary);
    ARRAY_FREE(&space->mappings);
    free(space);
}

static int compare_with_mapping(const void *key, const void *item)
{
    const struct mapping *mapping = item;
    u64 address = *(const u64 *)key;
    return (address >= mapping->end) - (address < mapping->start);
}

const struct mapping *address_space_find(const struct address_space *space, u64 address)
{
    if (space->mappings.count == 0)
        return NULL;
    return bsearch(&address, space->mappings.items, space->mappings.count, sizeof(struct mapping),
                   compare_with_mapping);
}

const struct mapping *address_space_vm(const struct address_space *space)
{
    ARRAY_FOREACH (mapping, &space->mappings) {
        if (mapping->binary && mapping->binary->vm_facts)
            return mapping;
    }
    return NULL;
}
