/* Writes the listings that have been read. Lines are always written. Texts would outweigh the samples of a short run,
 * so those of rarely sampled methods wait until their user's samples have paid for them. */
#include "daemon/store/line_table.h"
#include "daemon/store/methods.h"
#include "daemon/store/schema.h"
#include "daemon/store/stable_hash.h"
#include "daemon/store/store.h"
#include "daemon/store/text_table.h"

enum {
    HOT_SHARE = 100, /* a method with one in this many of its segment's samples does not wait */
    TEXT_BYTES_PER_SAMPLE = 1,
    USUAL_COMPRESSION = 3,
    /* A batch stays while any of its texts is used, so new segments share it only for this part of the retention. */
    REUSE_SHARE = 8,
    RECORD_BYTES = 8,
    MAX_TRANSACTIONS = 16, /* in one flush */
};

struct writer {
    struct store *store;
    uint64_t room_bytes, bytes; /* of this transaction */
};

static const struct cog_listing *listing_of(const struct read_method *read)
{
    return method_source_listing(read->source);
}

/* The first thing of a transaction always fits. */
static bool take_room(struct writer *writer, struct segment_work *work, uint64_t bytes)
{
    work->is_unfinished |= writer->bytes && writer->bytes + bytes > writer->room_bytes;
    writer->bytes += work->is_unfinished ? 0 : bytes;
    return !work->is_unfinished;
}

static uint32_t tag_of(const struct read_method *read)
{
    const char *text = listing_of(read)->text;
    return stable_hash_folded(text ? stable_hash(text, strlen(text)) : method_source_id(read->source));
}

static bool use_stored_text(struct writer *writer, const struct text_owner *owner, struct read_method *read)
{
    struct database *database = &writer->store->database;
    uint64_t reach_ns = writer->store->retention_ns / REUSE_SHARE;
    struct text_place place = text_table_find(database, owner->uid, version_key(read->name_hash, read->progress.tag),
                                              owner->start_ns > reach_ns ? owner->start_ns - reach_ns : 0);
    if (place.batch)
        text_table_use(database, owner->segment, place.batch);
    return read->progress.has_text = place.batch != 0;
}

static int compare_numbers(const void *left, const void *right)
{
    const struct read_method *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/* Lines, once they are stored, stay: a later reading of the file is no nearer to the time of the samples. */
static bool lacks_record(const struct read_method *read)
{
    const struct method_progress *progress = &read->progress;
    return !progress->has_record || (progress->fault != COG_LISTED && progress->fault != listing_of(read)->fault);
}

static void write_lines(struct writer *writer, struct segment_work *work, const struct text_owner *owner)
{
    struct line_records records = {0};
    qsort(work->read.items, work->read.count, sizeof *work->read.items, compare_numbers);
    ARRAY_FOREACH (read, &work->read) {
        const struct cog_listing *listing = listing_of(read);
        if (!lacks_record(read) ||
            !take_room(writer, work, RECORD_BYTES + 2 * (listing->lines.count + listing->block_numbers.count)))
            continue;
        read->progress = (struct method_progress){.has_record = true, .fault = listing->fault, .tag = tag_of(read)};
        ARRAY_PUSH(&records.all, (struct line_record){read->number, read->progress.tag, *listing});
        if (listing->text)
            use_stored_text(writer, owner, read);
    }
    line_table_append(&writer->store->database, work->row, &records);
    ARRAY_FREE(&records.all);
}

static uint64_t cost_of(const struct read_method *read)
{
    return TEXT_OVERHEAD + read->text_size / USUAL_COMPRESSION;
}

static bool is_hot(const struct read_method *read, const struct segment_work *work)
{
    return read->samples && read->samples * HOT_SHARE >= work->samples;
}

/* The hot ones, and then those that explain the most samples for their size. */
static int compare_claims(const void *left, const void *right, void *work)
{
    const struct read_method *a = left, *b = right;
    uint64_t a_claim = a->samples * cost_of(b), b_claim = b->samples * cost_of(a);
    return is_hot(b, work) - is_hot(a, work) ?: (b_claim > a_claim) - (b_claim < a_claim) ?: compare_numbers(a, b);
}

static int64_t credit_of(struct database *database, uint32_t uid)
{
    return (int64_t)database_run(database,
                                 "SELECT ?1 * sum(samples) - sum(bytes * (level = ?2)) FROM usage WHERE uid = ?3",
                                 SQL_VALUES(SQL_INT(TEXT_BYTES_PER_SAMPLE), SQL_INT(USAGE_OF_TEXTS), SQL_INT(uid)));
}

static void write_texts(struct writer *writer, struct segment_work *work, const struct text_owner *owner)
{
    struct store *store = writer->store;
    ARRAY(struct new_text) texts = {0};
    int64_t credit = credit_of(&store->database, work->uid);
    ARRAY_FOREACH (read, &work->read)
        read->text_size = strlen(listing_of(read)->text ?: "");
    qsort_r(work->read.items, work->read.count, sizeof *work->read.items, compare_claims, work);
    ARRAY_FOREACH (read, &work->read) {
        const char *text = listing_of(read)->text;
        if (!text || lacks_record(read) || read->progress.has_text || read->text_size > store->room.segment_bytes)
            continue;
        bool is_due = is_hot(read, work) || credit >= (int64_t)cost_of(read);
        /* Another VM may have stored it meanwhile. And one that was read anew may no longer be that of the lines. */
        if ((is_due || work->is_last_chance) &&
            (use_stored_text(writer, owner, read) || tag_of(read) != read->progress.tag))
            continue;
        credit -= (int64_t)cost_of(read);
        if (is_due && take_room(writer, work, TEXT_OVERHEAD + read->text_size)) {
            ARRAY_PUSH(&texts, (struct new_text){version_key(read->name_hash, read->progress.tag), text});
            read->progress.has_text = true;
        }
    }
    work->open_batch =
        text_table_add(&store->database, store->packer, owner, work->open_batch, texts.items, texts.count);
    ARRAY_FREE(&texts);
}

static void write_segment(struct writer *writer, struct segment_work *work)
{
    struct text_owner owner = {work->row, work->uid,
                               database_run(&writer->store->database,
                                            "SELECT max(start_ns, 1) FROM segments WHERE row = ?",
                                            SQL_VALUES(SQL_INT(work->row)))};
    if (!owner.start_ns) {
        work->row = 0;
        return;
    }
    write_lines(writer, work, &owner);
    write_texts(writer, work, &owner);
}

/* Call it with the lock. Returns whether more is left. */
static bool write_some(struct store *store, uint64_t room_bytes)
{
    struct database *database = &store->database;
    struct method_queue *queue = intake_methods(store->intake);
    struct methods_work work = methods_take(queue);
    struct writer writer = {store, room_bytes, 0};
    bool has_more = false;
    database_begin(database);
    schema_add_details(database);
    ARRAY_FOREACH (segment, &work.segments) {
        write_segment(&writer, segment);
        has_more |= segment->is_unfinished;
    }
    bool is_committed = database_end(database);
    methods_finish(queue, &work, is_committed);
    return has_more && is_committed;
}

/* The first transaction takes the room that store_shrink() keeps free, so an ordinary flush need not make any. */
void store_flush_methods(struct store *store)
{
    store_lock(store, NULL);
    bool has_more = write_some(store, store->room.write_bytes / 4);
    store_unlock(store, NULL);
    for (int i = 1; has_more && i < MAX_TRANSACTIONS; i++) {
        has_more = write_some(store, store_make_room(store, UINT32_MAX));
        store_unlock(store, NULL);
    }
}
