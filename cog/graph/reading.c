#include "cog/graph/reading.h"

enum {
    TRIES_WITHOUT_SWITCH = 8,
    MAX_LOOKS_FOR_A_SCAVENGE = 20000,
};

/* Returns false if the object has to wait for the moment. */
static bool add_object(struct cog_graph_reading *reading, struct spur_object object, u64 bytes, const u64 *slots,
                       bool may_wait)
{
    struct cog_linker *linker = &reading->linker;
    u32 class_index = header_class_index(object.header);
    if (class_index <= CLASS_INDEX_LAST_HIDDEN && class_index != CLASS_INDEX_FORWARDER)
        return true;
    linker->has_met_young = false;
    cog_link_slots(linker, object, bytes, slots);
    if (linker->has_met_young && may_wait) {
        cog_graph_drop_links(reading->graph);
        return false;
    }
    cog_link_node(linker, object.oop, class_index, bytes);
    return true;
}

static bool add_object_at(struct cog_graph_reading *reading, u64 oop, bool may_wait)
{
    struct spur_object object = {oop, cog_vm_word(&reading->linker.vm, oop)};
    u64 bytes = spur_object_bytes(&reading->linker.vm, object);
    if (may_wait && bytes > COG_LARGE_OBJECT)
        return false;
    return !bytes || add_object(reading, object, bytes, NULL, may_wait);
}

static bool visit(struct cog_scan *scan, enum cog_space space, struct spur_object object, u64 bytes, const u64 *slots)
{
    struct cog_graph_reading *reading = (struct cog_graph_reading *)scan;
    reading->bytes += bytes;
    if (reading->bytes > (u64)COG_MAX_GRAPH_GIB << 30 || reading->deferred.all.count > COG_MAX_GRAPH_NODES)
        reading->graph->limit = reading->deferred.all.count > COG_MAX_GRAPH_NODES ? COG_PAST_NODES : COG_PAST_BYTES;
    if (reading->graph->limit)
        return false;
    if (!add_object(reading, object, bytes, slots, space == COG_OLD_SPACE || space == COG_PERM_SPACE))
        ARRAY_PUSH(&reading->deferred.all, object.oop);
    return true;
}

/* Perm space stays where it is, but points to what has moved. */
static void forget(struct cog_scan *scan, enum cog_space space)
{
    struct cog_graph_reading *reading = (struct cog_graph_reading *)scan;
    if (space != COG_OLD_SPACE || reading->bytes == 0)
        return;
    cog_graph_clear(reading->graph);
    cog_graph_init(reading->graph);
    cog_addresses_clear(&reading->addresses);
    cog_linker_turn_to(&reading->linker, reading->reader.vm.memory, false);
    reading->deferred.all.count = reading->restless->all.count = 0;
    reading->bytes = scan->perm_position = 0;
    reading->restarts++;
}

static bool may_go_on(struct cog_reader *reader, bool should_pause)
{
    struct cog_graph_reading *reading = (void *)((char *)reader - offsetof(struct cog_graph_reading, reader));
    return !reading->graph->limit && reading->source->may_go_on(reading->source, should_pause);
}

void cog_reading_init(struct cog_graph_reading *reading, struct cog_graph *graph, struct cog_reader *reader,
                      struct cog_address_list *restless)
{
    *reading = (struct cog_graph_reading){.scan = {.visit = visit, .forget = forget, .may_lack_young = true},
                                          .reader = {reader->vm, may_go_on, reader->is_frozen},
                                          .source = reader,
                                          .graph = graph,
                                          .restless = restless};
    cog_linker_init(&reading->linker, graph, &reading->addresses, &reader->vm);
    reading->moment.first.hidden_start = reading->linker.young_start;
    reading->moment.first.hidden_end = reading->linker.young_end;
}

void cog_reading_clear(struct cog_graph_reading *reading)
{
    cog_scan_clear(&reading->scan);
    cog_addresses_clear(&reading->addresses);
    map_free(&reading->linker.strong_counts);
    ARRAY_FREE(&reading->deferred.all);
    cog_moment_clear(&reading->moment);
}

/* Most of what they pointed to has been tenured or dropped since, and the moment is the shorter for that. */
static void retry_deferred(struct cog_graph_reading *reading)
{
    size_t kept = 0;
    ARRAY_FOREACH (oop, &reading->deferred.all) {
        if (!may_go_on(&reading->reader, false) || !add_object_at(reading, *oop, true))
            reading->deferred.all.items[kept++] = *oop;
    }
    reading->deferred.all.count = kept;
}

/* Just after a scavenge there is least to copy, and most time. A VM can fill eden in a millisecond, so this spins. */
static void await_scavenge(struct cog_reader *reader)
{
    const struct cog_vm *vm = &reader->vm;
    u64 scavenges = cog_vm_global(vm, COG_SCAVENGES);
    for (int looks = 0; looks < MAX_LOOKS_FOR_A_SCAVENGE && reader->may_go_on(reader, false); looks++) {
        if (cog_vm_global(vm, COG_SCAVENGES) != scavenges && !cog_vm_global(vm, COG_GC_PHASE) && !cog_vm_gc_mode(vm))
            return;
    }
}

static enum cog_haste haste_after(u32 spoiled_moments)
{
    return spoiled_moments < 16     ? COG_LEISURELY
           : spoiled_moments < 64   ? COG_SKIPS_LARGE
           : spoiled_moments < 1024 ? COG_CUTS_EDEN
                                    : COG_SKIPS_YOUNG;
}

static bool try_moment(struct cog_graph_reading *reading)
{
    struct cog_address_list wanted = {0};
    retry_deferred(reading);
    size_t wanted_deferred = reading->deferred.all.count;
    u32 restarts = reading->restarts;
    ARRAY_FOREACH (oop, &reading->deferred.all)
        ARRAY_PUSH(&wanted.all, *oop);
    reading->moment.haste = haste_after(reading->spoiled_moments);
    for (size_t i = 0; reading->moment.haste == COG_LEISURELY && i < reading->restless->all.count; i++)
        ARRAY_PUSH(&wanted.all, reading->restless->all.items[i]);
    if (reading->spoiled_moments)
        await_scavenge(&reading->reader);
    bool is_taken = cog_moment_take(&reading->moment, &reading->reader, &wanted);
    /* A switch can move frames to the heap after their page was copied, or back before. */
    while (is_taken && reading->moment.has_switched && reading->switched_moments++ < TRIES_WITHOUT_SWITCH)
        is_taken = cog_moment_take(&reading->moment, &reading->reader, &wanted);
    ARRAY_FREE(&wanted.all);
    if (reading->moment.first.is_full && reading->moment.haste != COG_LEISURELY)
        reading->graph->limit = COG_PAST_YOUNG_BYTES;
    /* The scan adds what the last scavenge tenured, and the large objects that were made in old space since. If it
     * has to start over, the moment was asked for objects that had moved. */
    if (!is_taken || !cog_scan_update(&reading->scan, &reading->reader, COG_WITHOUT_YOUNG) ||
        reading->restarts != restarts)
        return false;
    /* Those that the scan has only just met are in the moment if they are remembered. Their nodes there replace these.
     */
    for (size_t i = wanted_deferred; i < reading->deferred.all.count; i++)
        add_object_at(reading, reading->deferred.all.items[i], false);
    return true;
}

static void add_moment(struct cog_graph_reading *reading)
{
    struct cog_moment *moment = &reading->moment;
    struct cog_linker *linker = &reading->linker;
    ARRAY_FOREACH (oop, &moment->skipped.all)
        add_object_at(reading, *oop, false);

    reading->first_of_moment = reading->graph->nodes.count;
    cog_linker_turn_to(linker, &moment->first.memory, true);
    ARRAY_FOREACH (oop, &moment->old.all)
        add_object_at(reading, *oop, false);
    cog_scan_copy(&reading->scan, &moment->first.memory, COG_PAST_SPACE, moment->past);
    cog_scan_copy(&reading->scan, &moment->first.memory, COG_EDEN, moment->eden);

    reading->graph->beyond_eden = reading->graph->nodes.count;
    cog_link_node(linker, linker->young_end - WORD, CLASS_INDEX_FREE, 0);

    reading->first_frame = reading->graph->nodes.count;
    ARRAY_FOREACH (frame, &moment->frames.all) {
        cog_link_frame(linker, frame);
        cog_link_node(linker, frame->fp, CLASS_INDEX_CONTEXT, 0);
    }
}

bool cog_reading_take(struct cog_graph_reading *reading)
{
    for (; cog_scan_update(&reading->scan, &reading->reader, COG_WITHOUT_YOUNG); reading->spoiled_moments++) {
        if (try_moment(reading)) {
            add_moment(reading);
            return !reading->graph->limit;
        }
        if (reading->reader.is_frozen && cog_epoch_is_collecting(&reading->moment.epoch))
            break;
    }
    return false;
}

bool cog_reading_holds(struct cog_graph_reading *reading)
{
    struct cog_epoch now = cog_epoch_read(&reading->reader.vm);
    return cog_epoch_keeps_old_objects(&reading->moment.epoch, &now) && may_go_on(&reading->reader, false);
}
