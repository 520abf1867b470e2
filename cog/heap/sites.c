#include "cog/heap/sites.h"

static bool is_site_of(const struct cog_site *site, u32 name, const struct cog_frame *frame)
{
    return site->name == name && site->code_id == frame->code_id && site->spot.block == frame->spot.block &&
           site->spot.pc == frame->spot.pc && strcmp(site->receiver ?: "", frame->receiver ?: "") == 0;
}

/* A walker copies a method anew after each collection, so the first copy serves all the sites. */
static const struct cog_code *keep_code(struct cog_sites *sites, const struct cog_code *code)
{
    const struct cog_code *kept = map_get_pointer(&sites->code_by_id, code->id);
    if (kept)
        return kept;
    map_put_pointer(&sites->code_by_id, code->id, (void *)cog_code_hold(code));
    sites->bytes += cog_code_bytes(code);
    return code;
}

static const char *keep_receiver(struct cog_sites *sites, const char *receiver)
{
    u32 index = text_table_index(&sites->receivers, receiver);
    return sites->receivers.texts.items[index];
}

u32 cog_sites_number(struct cog_sites *sites, u32 name, const struct cog_frame *frame)
{
    u64 key = hash_word(hash_word(name, frame->code_id), (u64)frame->spot.block << 32 | frame->spot.pc);
    key = frame->receiver ? hash_text(key, frame->receiver) : key;
    for (u32 number; (number = map_get(&sites->numbers, key)); key++) {
        if (is_site_of(cog_sites_at(sites, number), name, frame))
            return number;
    }
    if (cog_sites_are_full(sites))
        return COG_NO_SITE;
    struct cog_site site = {name, frame->receiver ? keep_receiver(sites, frame->receiver) : NULL,
                            frame->code ? keep_code(sites, frame->code) : NULL, frame->code_id, frame->spot};
    ARRAY_PUSH(&sites->all, site);
    map_put(&sites->numbers, key, sites->all.count);
    /* The names count, since a dump spells one out for each site. */
    sites->bytes += sizeof site + 2 * sizeof(struct map_entry) + strlen(frame->name) + strlen(site.receiver ?: "");
    return sites->all.count;
}

void cog_sites_clear(struct cog_sites *sites)
{
    MAP_FOREACH (entry, &sites->code_by_id)
        cog_code_release(entry->pointer);
    ARRAY_FREE(&sites->all);
    map_free(&sites->numbers);
    map_free(&sites->code_by_id);
    text_table_free(&sites->receivers);
    sites->bytes = 0;
}
