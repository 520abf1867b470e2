#include "daemon/store/placer.h"

#include "daemon/store/methods.h"
#include "daemon/store/stable_hash.h"
#include "daemon/store/store.h"

enum {
    MAX_TEXT_BYTES = 24 << 20, /* of one profile */
    LOOKUPS_PER_LOCK = 1024,
};

void placer_begin_segment(struct placer *placer, int64_t segment, uint32_t uid, struct line_rows *rows)
{
    placer->segment = segment;
    placer->uid = uid;
    line_records_free(&placer->records);
    placer->is_segment_damaged = !line_rows_read(rows, &placer->records);
    placer->has_damage |= placer->is_segment_damaged;
}

/* Root's profile may hold several users' methods, and no two of those may share an id. */
static uint64_t claim_id(struct placer *placer, uint64_t id, bool *is_new)
{
    uint64_t owner = placer->uid + 1ULL, found = 0;
    while (!id || ((found = map_get(&placer->owner_by_method, id)) && found != owner))
        id += 0x9E3779B97F4A7C15;
    if ((*is_new = !found))
        map_put(&placer->owner_by_method, id, owner);
    return id;
}

static uint64_t method_id(struct placer *placer, const struct profile_frame *frame, const struct line_record *record)
{
    enum cog_listing_fault fault = record ? record->listing.fault : COG_TEXT_WAS_NOT_READ;
    /* Without a record, nothing tells which versions of two segments are the same. */
    uint64_t unique[] = {placer->segment, frame->method};
    uint64_t key =
        record ? version_key(stable_hash_of_method(frame->name), record->tag) : stable_hash(unique, sizeof unique);
    bool is_new;
    uint64_t id = claim_id(placer, key + ((uint64_t)fault << 32), &is_new);
    if (is_new && !record && placer->is_segment_damaged)
        profile_add_source(placer->profile, &(struct profile_source){id, NULL, "history's copy of them is damaged"});
    else if (is_new && fault)
        profile_add_source(placer->profile, &(struct profile_source){id, NULL, cog_listing_reason(fault)});
    else if (is_new)
        ARRAY_PUSH(&placer->texts,
                   (struct wanted_text){id, key, placer->segment, placer->uid, frame->method, record->tag, {0}});
    return id;
}

void placer_place(struct placer *placer, struct profile_frame *frame)
{
    if (!frame->method)
        return;
    const struct line_record *record = line_records_find(&placer->records, frame->method);
    listing_place_frame(record ? &record->listing : NULL, frame, NULL);
    frame->method = placer->profile->details & DETAIL_LINE ? method_id(placer, frame, record) : 0;
}

static bool add_text(struct placer *placer, const struct wanted_text *wanted, const char *text, size_t *bytes)
{
    if (!text || stable_hash_folded(stable_hash(text, strlen(text))) != wanted->tag)
        return false;
    struct profile_source source = {wanted->method, text, NULL};
    if ((*bytes += strlen(text)) > MAX_TEXT_BYTES)
        source = (struct profile_source){wanted->method, NULL, "the range holds too much source for one profile"};
    profile_add_source(placer->profile, &source);
    return true;
}

static int compare_places(const void *left, const void *right)
{
    const struct text_place *a = &((const struct wanted_text *)left)->place;
    const struct text_place *b = &((const struct wanted_text *)right)->place;
    return (a->batch > b->batch) - (a->batch < b->batch) ?: (a->position > b->position) - (a->position < b->position);
}

/* One that waits in memory is taken first, since it may move into the store at any moment. */
static int find_texts(struct placer *placer, struct store *store, uint64_t *generation, size_t *bytes,
                      struct error *error)
{
    size_t kept = 0;
    ARRAY_FOREACH (wanted, &placer->texts) {
        struct method_source *source = methods_find(intake_methods(store->intake), wanted->segment, wanted->number);
        const struct cog_listing *listing = method_source_listing(source);
        if (!listing || !add_text(placer, wanted, listing->text, bytes))
            placer->texts.items[kept++] = *wanted;
        method_source_release(source);
    }
    placer->texts.count = kept;
    int result = 0;
    for (size_t first = 0; first < kept && result == 0; first += LOOKUPS_PER_LOCK) {
        struct database *database = store_lock(store, generation);
        for (size_t i = first; i < kept && i < first + LOOKUPS_PER_LOCK; i++) {
            struct wanted_text *wanted = &placer->texts.items[i];
            wanted->place = text_table_find(database, wanted->uid, wanted->key, 0);
        }
        result = store_unlock(store, error);
    }
    if (kept)
        qsort(placer->texts.items, kept, sizeof *placer->texts.items, compare_places);
    return result;
}

int placer_add_texts(struct placer *placer, struct store *store, uint64_t *generation, struct error *error)
{
    size_t bytes = 0;
    int result = find_texts(placer, store, generation, &bytes, error);
    struct block_packer *packer = block_packer_new();
    AUTO_BUFFER struct buffer plain = {0};
    int64_t batch = 0;
    bool is_damaged = false;
    for (size_t i = 0; i < placer->texts.count && result == 0; i++) {
        const struct wanted_text *wanted = &placer->texts.items[i];
        if (wanted->place.batch != batch) {
            AUTO_BUFFER struct buffer packed = {0};
            text_table_load(store_lock(store, generation), batch = wanted->place.batch, &packed);
            result = store_unlock(store, error);
            buffer_free(&plain);
            if ((is_damaged = packed.size && !block_decompress(packer, NULL, &packed, &plain)))
                buffer_free(&plain);
        }
        const char *reason = is_damaged ? "history's copy of its text is damaged"
                                        : "history has not kept its text, which was seldom sampled or too long";
        if (!add_text(placer, wanted, text_batch_at(&plain, wanted->place.position), &bytes))
            profile_add_source(placer->profile, &(struct profile_source){wanted->method, NULL, reason});
    }
    block_packer_free(packer);
    return result;
}

void placer_free(struct placer *placer)
{
    line_records_free(&placer->records);
    map_free(&placer->owner_by_method);
    ARRAY_FREE(&placer->texts);
}
