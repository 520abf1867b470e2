#include "cog/graph/holders.h"

#include "cog/graph/naming.h"
#include "cog/graph/shapes.h"
#include "cog/heap/page_cache.h"

enum {
    MAX_WHOLE_READINGS = 3,
    /* One part in so many of the bytes. */
    TOLERATED_DOUBT = 100,
    TOLERATED_LOSS = 10,
};

struct inquiry {
    struct cog_reader *reader;
    const struct cog_question *question;
    struct cog_address_list restless;
    struct cog_epoch restless_epoch;
    u32 lost_moments; /* by the last reading, if it got none */
};

static bool name_graph(struct cog_graph_reading *reading, u32 process_name_slot)
{
    AUTO_FREE struct cog_page_cache *cache = cog_page_cache_new(&reading->moment.first.memory);
    struct cog_vm vm = {reading->reader.vm.build, reading->reader.vm.bias, &cache->memory};
    cog_name_steps(reading, &vm);
    cog_graph_link_classes(reading->graph);
    if (!reading->graph->limit)
        cog_add_roots(reading, &vm, process_name_slot);
    return cog_reading_holds(reading);
}

/* A linked queue loses its first links during every reading, and so all the rest are doubted. Those that are to go next
 * are made part of the next reading's moment. */
static void note_doubted(struct cog_graph_reading *reading, struct cog_roots *roots)
{
    ARRAY_FOREACH (node, &roots->first_doubted) {
        u64 oop = cog_address_of_node(&reading->addresses, *node);
        if (*node < reading->first_of_moment)
            ARRAY_PUSH(&reading->restless->all, oop);
    }
    ARRAY_FREE(&roots->first_doubted);
}

static bool read_graph(struct cog_graph *graph, struct cog_roots *roots, struct cog_holder_facts *facts,
                       struct inquiry *inquiry)
{
    struct cog_epoch now = cog_epoch_read(&inquiry->reader->vm);
    if (!cog_epoch_keeps_old_objects(&inquiry->restless_epoch, &now))
        inquiry->restless.all.count = 0;
    inquiry->restless_epoch = now;

    AUTO_FREE struct cog_graph_reading *reading = xcalloc(1, sizeof *reading);
    cog_reading_init(reading, graph, inquiry->reader, &inquiry->restless);
    bool is_taken = cog_reading_take(reading);
    facts->elapsed_ns = inquiry->question->elapsed_ns(inquiry->reader);
    bool is_read =
        is_taken && cog_reading_confirm(reading) && name_graph(reading, inquiry->question->process_name_slot);
    inquiry->lost_moments = is_taken ? 0 : reading->spoiled_moments;
    facts->is_damaged = cog_scan_is_damaged(&reading->scan);
    facts->has_switched = reading->moment.has_switched;
    if (is_read) {
        cog_addresses_drop_index(&reading->addresses);
        cog_find_live(graph, roots);
        note_doubted(reading, roots);
        facts->has_only_old = reading->moment.haste == COG_SKIPS_YOUNG;
        facts->lacks_young = reading->moment.skipped.all.count || roots->lead_beyond_eden;
    }
    cog_reading_clear(reading);
    return is_read;
}

/* A class without instances is still the instance of its metaclass. */
static bool select_kinds(bool *counts_kind, const struct cog_graph *graph, const char *class_name)
{
    AUTO_FREE char *metaclass_name = xasprintf("%s class", class_name ?: "");
    bool is_known = !class_name;
    for (size_t i = 0; i < graph->kinds.count; i++) {
        const char *name = graph->names.texts.items[graph->kinds.items[i].name];
        if (graph->kinds.items[i].class_index <= CLASS_INDEX_LAST_HIDDEN)
            continue;
        counts_kind[i] = !class_name || strcmp(name, class_name) == 0;
        is_known |= counts_kind[i] || strcmp(name, metaclass_name) == 0;
    }
    return is_known;
}

static void answer(struct cog_holders *holders, struct cog_graph *graph, const struct cog_roots *roots,
                   const char *class_name)
{
    AUTO_FREE bool *counts_kind = xcalloc(graph->kinds.count, sizeof *counts_kind);
    holders->facts.outcome = select_kinds(counts_kind, graph, class_name) ? COG_HOLDERS_FOUND : COG_HOLDERS_NO_CLASS;
    struct cog_tree tree;
    if (class_name)
        cog_shortest_paths(&tree, graph, roots);
    else
        cog_dominators(&tree, graph, roots);
    cog_group_paths(holders, graph, &tree, counts_kind);
    cog_tree_clear(&tree);

    struct cog_amount all = {0}, live = holders->facts.live;
    for (u32 node = 0; node < graph->first_root; node++) {
        if (counts_kind[graph->nodes.items[node].kind])
            cog_amount_add(&all, cog_graph_amount(graph, node));
    }
    holders->facts.unreachable = (struct cog_amount){all.instances - live.instances, all.bytes - live.bytes};
}

/* Young objects may be what holds all that looks unreachable, and a class may be young itself. */
static bool may_hang_on_young(const struct cog_holder_facts *facts)
{
    return facts->outcome != COG_HOLDERS_FOUND || facts->unreachable.bytes > facts->live.bytes / TOLERATED_LOSS;
}

/* Returns false if the reading was spoiled. */
static bool try_once(struct cog_holders *holders, struct inquiry *inquiry)
{
    struct cog_graph graph;
    cog_graph_init(&graph);
    *holders = (struct cog_holders){0};
    struct cog_roots roots = {0};
    bool is_read = read_graph(&graph, &roots, &holders->facts, inquiry);
    if (is_read && cog_graph_follow(&graph, graph.first_root, 0) == COG_NO_NODE)
        holders->facts.outcome = COG_HOLDERS_NO_ROOT;
    else if (is_read)
        answer(holders, &graph, &roots, inquiry->question->class_name);
    if (holders->facts.has_only_old && may_hang_on_young(&holders->facts)) {
        cog_holders_clear(holders);
        holders->facts.outcome = COG_HOLDERS_MET_SCAVENGES;
    }
    if (graph.limit) {
        cog_holders_clear(holders);
        holders->facts = (struct cog_holder_facts){.outcome = COG_HOLDERS_PAST_LIMIT, .limit = graph.limit};
    }
    ARRAY_FREE(&roots.all);
    cog_graph_clear(&graph);
    return is_read || holders->facts.limit;
}

/* The objects that changed are part of the next reading's moment. */
static void lessen_doubt(struct cog_holders *holders, struct inquiry *inquiry)
{
    for (int readings = 1; readings < MAX_WHOLE_READINGS; readings++) {
        if (holders->facts.doubted.bytes <= holders->facts.live.bytes / TOLERATED_DOUBT ||
            inquiry->question->elapsed_ns(inquiry->reader) >= inquiry->question->spare_ns)
            return;
        struct cog_holders later;
        if (try_once(&later, inquiry) && later.facts.outcome == COG_HOLDERS_FOUND &&
            later.facts.doubted.bytes < holders->facts.doubted.bytes) {
            cog_holders_clear(holders);
            *holders = later;
        } else {
            cog_holders_clear(&later);
        }
    }
}

static enum cog_holders_outcome explain_failure(const struct inquiry *inquiry, const struct cog_epoch *start)
{
    struct cog_epoch end = cog_epoch_read(&inquiry->reader->vm);
    if (cog_is_frozen_in_collection(inquiry->reader))
        return COG_HOLDERS_FROZEN_IN_COLLECTION;
    if (cog_epoch_blames_scavenges(start, &end, inquiry->lost_moments))
        return COG_HOLDERS_MET_SCAVENGES;
    return cog_epoch_met_full_gc(start, &end) ? COG_HOLDERS_MET_FULL_GC : COG_HOLDERS_UNFINISHED;
}

void cog_holders_find(struct cog_holders *holders, struct cog_reader *reader, const struct cog_question *question)
{
    *holders = (struct cog_holders){0};
    u64 old_bytes = cog_vm_global(&reader->vm, COG_OLD_BYTES);
    if (old_bytes > cog_vm_global(&reader->vm, COG_FREE_OLD_BYTES) + ((u64)COG_MAX_GRAPH_GIB << 30)) {
        holders->facts = (struct cog_holder_facts){.outcome = COG_HOLDERS_PAST_LIMIT, .limit = COG_PAST_BYTES};
        return;
    }
    struct cog_epoch start = cog_epoch_read(&reader->vm);
    struct inquiry inquiry = {.reader = reader, .question = question};
    bool is_answered = false;
    while (!is_answered && !cog_is_frozen_in_collection(reader) && reader->may_go_on(reader, false))
        is_answered = try_once(holders, &inquiry);
    if (is_answered)
        lessen_doubt(holders, &inquiry);
    else
        holders->facts = (struct cog_holder_facts){.outcome = explain_failure(&inquiry, &start)};
    ARRAY_FREE(&inquiry.restless.all);
}

void cog_holders_clear(struct cog_holders *holders)
{
    ARRAY_FREE(&holders->steps);
    text_table_free(&holders->names);
    *holders = (struct cog_holders){0};
}
