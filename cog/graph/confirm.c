/* The second reading of a graph's nodes. */
#include "cog/graph/reading.h"

enum {
    RUN_BYTES = 256 * 1024,
    MAX_RESTLESS = 2048, /* each makes the moment longer */
    MAX_FORWARDERS = 8,
};

/* Neighbouring objects, read in one call. */
struct run {
    u64 start, end;
    u64 words[RUN_BYTES / WORD];
};

static u64 end_of(const struct cog_graph_reading *reading, u32 node)
{
    u64 bytes = cog_graph_bytes(reading->graph, node), has_overflow = bytes > OVERFLOW_SLOTS * WORD;
    return cog_address_of_node(&reading->addresses, node) + bytes - has_overflow * WORD;
}

static void read_run(struct run *run, const struct cog_graph_reading *reading, u32 node, u32 last_node)
{
    struct cog_memory *memory = reading->linker.vm.memory;
    run->start = run->end = cog_address_of_node(&reading->addresses, node);
    for (; node < last_node; node++) {
        u64 start = cog_address_of_node(&reading->addresses, node), end = end_of(reading, node);
        if (start - run->end >= MEMORY_PAGE_SIZE || end - run->start > RUN_BYTES)
            break;
        run->end = end;
    }
    if (!memory->read(memory, run->words, run->end - run->start, run->start))
        run->end = run->start;
}

static u64 link_key(const struct cog_graph *graph, u32 link)
{
    return (u64)graph->targets.items[link] << 8 | graph->labels.items[link];
}

/* The second reading's links are those that no node has. An element that has only moved in its Array has not changed.
 */
static bool mark_changes(struct cog_graph *graph, u32 node, const struct cog_addresses *addresses)
{
    u32 first = graph->first_links.items[node], count = graph->first_links.items[node + 1] - first;
    u32 second = graph->first_links.items[graph->nodes.count], second_count = graph->targets.count - second;
    if (count == second_count &&
        (!count || (memcmp(&graph->targets.items[first], &graph->targets.items[second], count * sizeof(u32)) == 0 &&
                    memcmp(&graph->labels.items[first], &graph->labels.items[second], count) == 0)))
        return false;
    AUTO_FREE u64 *keys = xcalloc(second_count, sizeof *keys);
    for (u32 i = 0; i < second_count; i++) {
        keys[i] = link_key(graph, second + i);
        u32 target = cog_node_at_short(addresses, graph->targets.items[second + i]);
        if (target != COG_NO_NODE && graph->labels.items[second + i] != COG_KEY)
            ARRAY_PUSH(&graph->doubted, target);
    }
    qsort(keys, second_count, sizeof *keys, by_u64);
    for (u32 link = first; link < first + count; link++) {
        if (!bsearch(&(u64){link_key(graph, link)}, keys, second_count, sizeof *keys, by_u64))
            graph->targets.items[link] |= COG_CHANGED;
    }
    return true;
}

static bool compare(struct cog_graph_reading *reading, u32 node)
{
    bool has_changed = mark_changes(reading->graph, node, &reading->addresses);
    cog_graph_drop_links(reading->graph);
    return has_changed;
}

static bool confirm_objects(struct cog_graph_reading *reading, u32 first_node, u32 last_node)
{
    struct cog_linker *linker = &reading->linker;
    AUTO_FREE struct run *run = xcalloc(1, sizeof *run);
    for (u32 node = first_node, changed = 0; node < last_node; node++) {
        if (reading->graph->nodes.items[node].kind == COG_NO_KIND)
            continue;
        u64 oop = cog_address_of_node(&reading->addresses, node), end = end_of(reading, node);
        if (oop < run->start || end > run->end) {
            if (!cog_reading_holds(reading))
                return false;
            read_run(run, reading, node, last_node);
        }
        const u64 *words = end <= run->end ? &run->words[(oop - run->start) / WORD] : NULL;
        struct spur_object object = {oop, words ? words[0] : cog_vm_word(&linker->vm, oop)};
        cog_link_slots(linker, object, cog_graph_bytes(reading->graph, node), words ? words + 1 : NULL);
        if (compare(reading, node) && !linker->sees_young && changed++ < MAX_RESTLESS)
            ARRAY_PUSH(&reading->restless->all, oop);
    }
    return true;
}

static bool is_forwarder(const struct cog_graph *graph, u32 node)
{
    return node != COG_NO_NODE && cog_graph_kind(graph, node)->class_index == CLASS_INDEX_FORWARDER;
}

static void pass_forwarders(struct cog_graph *graph)
{
    ARRAY_FOREACH (target, &graph->targets) {
        for (int hops = 0; is_forwarder(graph, *target & ~COG_CHANGED); hops++) {
            const u32 *links = &graph->first_links.items[*target & ~COG_CHANGED];
            u32 next = hops < MAX_FORWARDERS && links[0] < links[1] ? graph->targets.items[links[0]] : COG_NO_NODE;
            *target = next == COG_NO_NODE ? next : next | (*target & COG_CHANGED);
        }
    }
}

static u32 find_node(const struct cog_graph_reading *reading, u32 shortened)
{
    u32 node = cog_node_at_short(&reading->addresses, shortened);
    if (node != COG_NO_NODE)
        return node;
    u64 address = cog_address_lengthen(&reading->addresses, shortened);
    bool is_in_eden = address >= reading->moment.eden.start && address < reading->linker.young_end;
    return is_in_eden ? reading->graph->beyond_eden : COG_NO_NODE;
}

/* Nothing says when a link that changed outside the moment was there, so no path may go through it. */
static void resolve_targets(struct cog_graph_reading *reading)
{
    struct cog_graph *graph = reading->graph;
    u32 first_of_moment = graph->first_links.items[reading->first_of_moment];
    for (u32 link = 0; link < graph->targets.count; link++) {
        u32 *target = &graph->targets.items[link];
        u32 node = find_node(reading, *target & ~COG_CHANGED);
        u32 changed = graph->labels.items[link] == COG_KEY ? 0 : *target & COG_CHANGED;
        if (node != COG_NO_NODE && changed && link < first_of_moment)
            ARRAY_PUSH(&graph->doubted, node);
        *target = node == COG_NO_NODE || (changed && link < first_of_moment) ? COG_NO_NODE : node | changed;
    }
    ARRAY_FOREACH (word, &reading->moment.frames.unplaced_words) {
        u32 node = cog_node_at(&reading->addresses, *word);
        if (node != COG_NO_NODE)
            ARRAY_PUSH(&graph->doubted, node);
    }
    if (map_get(&graph->kind_by_class, CLASS_INDEX_FORWARDER))
        pass_forwarders(graph);
}

bool cog_reading_confirm(struct cog_graph_reading *reading)
{
    struct cog_linker *linker = &reading->linker;
    cog_addresses_index(&reading->addresses, reading->graph);
    cog_linker_turn_to(linker, reading->reader.vm.memory, false);
    if (!confirm_objects(reading, 0, reading->first_of_moment))
        return false;
    cog_linker_turn_to(linker, &reading->moment.second.memory, true);
    if (!confirm_objects(reading, reading->first_of_moment, reading->first_frame))
        return false;
    for (u32 node = reading->first_frame; node < reading->graph->nodes.count; node++) {
        cog_link_frame(linker, &reading->moment.frames.all.items[node - reading->first_frame]);
        compare(reading, node);
    }
    if (!reading->graph->limit)
        resolve_targets(reading);
    return cog_reading_holds(reading);
}
