/* Writes what the intake holds. A flush that is large beside the store goes in several transactions, with room made
 * before each, so that neither the database nor its log outgrows the limit. */
#include "daemon/store/clock_table.h"
#include "daemon/store/counter_table.h"
#include "daemon/store/store.h"
#include "daemon/store/watch_table.h"

/* A small write may work where samples would not, so it ends a failure only when that has not recurred for this long.
 */
#define QUIET_NS (5 * NS_PER_S)

static void write_vm(struct store *store, struct batch_item *item)
{
    struct database *database = &store->database;
    int64_t vm = item->is_changed ? 0 : vm_table_find(database, item->info.id);
    if (!vm) {
        vm_table_write(database, &item->info, store->labels, steady_ns());
        vm = vm_table_find(database, item->info.id);
    }
    if (item->is_changed)
        vm_table_note_loss(database, vm, item->whole_from_ns);
    ARRAY_FOREACH (queued, &item->blocks.all) {
        queued->is_stored = segment_table_append(database, store->packer, vm, store->rate_hz, queued, item->tail);
        queued->row = item->tail->row;
    }
    counter_table_append(database, vm, store->segment_span_ns, &item->readings, item->counter_tail);
}

/* Call it with the lock. Frees the batch, and returns whether it was committed. */
static bool write_batch(struct store *store, struct batch *batch)
{
    struct database *database = &store->database;
    bool has_samples = false;
    database_begin(database);
    if (!store->has_ended_old_vms)
        vm_table_end_all(database);
    uint64_t clock = clock_revision();
    /* While no VM runs, only this write shows that a failure is over. */
    bool has_failed = store->failure.state != HISTORY_OK;
    if (clock != store->saved_clock || has_failed)
        clock_table_save(database);
    ARRAY_FOREACH (item, &batch->vms) {
        write_vm(store, item);
        has_samples |= item->blocks.all.count > 0;
    }
    bool is_committed = database_end(database);

    /* A disk is often full only for a moment. But a batch that can never be written must not block the rest for good.
     */
    if (is_committed && has_samples)
        store->postponed_ns = 0;
    else if (has_samples && !store->postponed_ns)
        store->postponed_ns = monotonic_ns();
    bool may_wait = has_samples && monotonic_ns() < store->postponed_ns + store->patience_ns;
    if (is_committed || !may_wait || !intake_put_back(store->intake, batch))
        intake_finish(store->intake, batch, is_committed);
    store->has_ended_old_vms |= is_committed;
    store->saved_clock = is_committed ? clock : 0;
    if (has_failed && is_committed && (has_samples || monotonic_ns() > store->failed_ns + QUIET_NS)) {
        log_info("history is being kept again");
        store->failure.state = HISTORY_OK;
    }
    return is_committed;
}

void store_finish_segment(struct store *store, int64_t row)
{
    if (!intake_end_segment(store->intake, row))
        return;
    struct batch batch;
    intake_take_rest(store->intake, row, &batch);
    write_batch(store, &batch);
}

/* A store that is over its limit, as after that was lowered, is only kept from growing: a query may be waiting. */
uint64_t store_make_room(struct store *store, uint64_t other_bytes)
{
    struct database *database = store_lock(store, NULL);
    store_mend_files(store);
    uint64_t before = store_used_bytes(database);
    for (bool can_free = true;;) {
        struct room room = store_measure_room(store);
        uint64_t waiting = intake_waiting_bytes(store->intake) + other_bytes;
        uint64_t needed = waiting < room.write_bytes ? waiting : room.write_bytes;
        uint64_t allowed = before > room.database_bytes ? before : room.database_bytes;
        if (!can_free || !needed || store_used_bytes(database) + needed <= allowed)
            return room.write_bytes;
        store_unlock(store, NULL);
        can_free = store_free_one(store);
        store_lock(store, NULL);
    }
}

static bool write_watch(struct store *store, uint64_t generation, const struct watch_state *watch)
{
    struct database *database = store_lock(store, &generation);
    if (watch->until_ns && watch->revision > store->saved_watch) {
        database_begin(database);
        watch_table_save(database, watch, !store->saved_watch || watch->gaps_revision > store->saved_watch);
        store->saved_watch = database_end(database) ? watch->revision : store->saved_watch;
    }
    return store_unlock(store, NULL) == 0;
}

bool store_flush(struct store *store)
{
    /* The watch vouches for the samples up to its time, so it is taken before them and written after them. */
    uint64_t generation = 0;
    store_lock(store, &generation);
    struct watch_state watch = watch_copy(&store->watch);
    store_unlock(store, NULL);

    /* What comes in meanwhile must not keep a flush going for ever. */
    uint64_t waiting = intake_waiting_bytes(store->intake);
    bool is_committed = true, has_more = true;
    for (uint64_t offered = 0; has_more && offered <= 4 * waiting;) {
        uint64_t bytes = store_make_room(store, 0);
        struct batch batch;
        has_more = intake_take(store->intake, bytes, &batch);
        is_committed &= write_batch(store, &batch);
        store_unlock(store, NULL);
        offered += bytes;
    }
    is_committed = is_committed && write_watch(store, generation, &watch);
    if (is_committed)
        store_flush_methods(store);
    ARRAY_FREE(&watch.gaps);
    return is_committed;
}
