/* The roots of paths: globals, class variables and the stacks of Processes. To the collector these are objects like any
 * other. Each gets a node that takes the place of its value, so that it counts only while its owner lives. */
#include "cog/graph/naming.h"

#include "cog/heap/classes.h"
#include "cog/heap/variables.h"
#include "util/frame_names.h"

struct root_finder {
    struct cog_graph *graph;
    struct cog_addresses *addresses;
    const struct cog_vm *vm;
    u32 process_name_slot;
    u8 *is_on_a_stack; /* a bit for each node */
};

static struct spur_object object_of(const struct root_finder *finder, u32 node)
{
    return spur_object_at(finder->vm, cog_address_of_node(finder->addresses, node));
}

static bool is_activation(const struct cog_graph *graph, u32 node)
{
    return node != COG_NO_NODE && cog_graph_kind(graph, node)->class_index == CLASS_INDEX_CONTEXT;
}

/* Each activation gets a link of its own, since an inner one does not hold what its sender does. */
static u32 add_stack(struct root_finder *finder, u32 innermost, struct spur_object process)
{
    struct cog_graph *graph = finder->graph;
    for (u32 node = innermost; is_activation(graph, node); node = cog_graph_follow(graph, node, CONTEXT_SENDER)) {
        u32 frame = cog_graph_follow(graph, node, COG_TO_FRAME);
        node = frame == COG_NO_NODE ? node : frame;
        cog_graph_add_link(graph, node, COG_INDEXED);
        if (finder->is_on_a_stack[node / 8] & 1 << node % 8)
            break;
        finder->is_on_a_stack[node / 8] |= 1 << node % 8;
    }
    AUTO_BUFFER struct buffer name = {0};
    buffer_append_text(&name, "Process ");
    if (!process.oop)
        buffer_append_text(&name, NAME_OF_RUNNING);
    else if (!finder->process_name_slot ||
             !spur_append_text(&name, finder->vm, spur_slot(finder->vm, process, finder->process_name_slot)))
        buffer_append_text(&name, NAME_OF_NAMELESS);
    return cog_graph_add_root(graph, name.data, COG_STACK_ROOT);
}

static void add_waiting_stacks(struct root_finder *finder)
{
    struct cog_graph *graph = finder->graph;
    struct spur_object process_class = cog_process_class(finder->vm);
    AUTO_FREE bool *is_process = xcalloc(graph->kinds.count, sizeof *is_process);
    for (size_t i = 0; i < graph->kinds.count; i++) {
        struct spur_object class = object_of(finder, graph->kinds.items[i].class_node);
        is_process[i] = spur_inherits_from(finder->vm, class, process_class);
    }
    for (u32 node = 0; node < graph->first_root && !graph->limit; node++) {
        if (!is_process[graph->nodes.items[node].kind])
            continue;
        u32 context = cog_graph_follow(graph, node, PROCESS_SUSPENDED_CONTEXT);
        if (is_activation(graph, context)) {
            u32 root = add_stack(finder, context, object_of(finder, node));
            *cog_graph_find_link(graph, node, PROCESS_SUSPENDED_CONTEXT) = root;
        }
    }
}

static void add_variable(struct root_finder *finder, const char *owner, u32 binding)
{
    struct cog_graph *graph = finder->graph;
    const u32 *value = cog_graph_find_link(graph, binding, BINDING_VALUE);
    AUTO_BUFFER struct buffer name = {0};
    buffer_printf(&name, "%s.", owner);
    if (!value || (*value & ~COG_CHANGED) >= graph->first_root ||
        !spur_append_text(&name, finder->vm, object_of(finder, cog_graph_follow(graph, binding, BINDING_KEY))))
        return;
    cog_graph_add_link(graph, *value, 0);
    u32 root = cog_graph_add_root(graph, name.data, COG_NAMED_ROOT);
    *cog_graph_find_link(graph, binding, BINDING_VALUE) = root;
}

/* It asks the reader at every binding, since a hostile image could give all its classes one huge dictionary. */
static void add_variables(struct root_finder *finder, struct cog_reader *reader, const char *owner, u32 dictionary)
{
    struct cog_graph *graph = finder->graph;
    u32 bindings = cog_graph_follow(graph, dictionary, DICTIONARY_ARRAY);
    if (bindings == COG_NO_NODE)
        return;
    COG_FOREACH_LINK (link, graph, bindings) {
        if (!reader->may_go_on(reader, false))
            return;
        add_variable(finder, owner, graph->targets.items[link] & ~COG_CHANGED);
    }
}

/* In Cuis `Smalltalk` is the dictionary. In Pharo it has one, and in Squeak it has an Environment that has one. */
static u32 find_globals(const struct root_finder *finder)
{
    static const char *const ways[] = {"globals", "declarations"};
    u32 node = cog_node_at(finder->addresses, spur_special_object(finder->vm, SPECIAL_SMALLTALK).oop);
    for (size_t i = 0; i < COUNT_OF(ways) && node != COG_NO_NODE; i++) {
        struct spur_object class = object_of(finder, cog_graph_kind(finder->graph, node)->class_node);
        int slot = spur_find_variable(finder->vm, class, ways[i]);
        node = slot >= 0 && slot < COG_INDEXED ? cog_graph_follow(finder->graph, node, slot) : node;
    }
    return node;
}

/* Every class is the one instance of its metaclass, and keeps its class variables after its name. */
static void add_class_variables(struct root_finder *finder, struct cog_reader *reader)
{
    struct cog_graph *graph = finder->graph;
    const struct cog_vm *vm = finder->vm;
    for (size_t i = 0, count = graph->kinds.count; i < count; i++) {
        u32 metaclass = graph->kinds.items[i].class_node;
        if (header_slots(object_of(finder, metaclass).header) != cog_vm_global(vm, COG_METACLASS_SLOTS))
            continue;
        u32 class = cog_graph_follow(graph, metaclass, cog_vm_global(vm, COG_THIS_CLASS_INDEX));
        u32 pool = cog_graph_follow(graph, class, cog_vm_global(vm, COG_CLASS_NAME_INDEX) + 1);
        AUTO_FREE char *name = pool == COG_NO_NODE ? NULL : spur_class_name(vm, object_of(finder, class));
        if (name)
            add_variables(finder, reader, name, pool);
    }
}

static void add_special_objects(struct root_finder *finder)
{
    u64 nil = cog_vm_global(finder->vm, COG_NIL);
    u64 oops[] = {cog_vm_global(finder->vm, COG_SPECIAL_OBJECTS), nil, nil + TRUE_FROM_NIL / 2, nil + TRUE_FROM_NIL};
    for (size_t i = 0; i < COUNT_OF(oops); i++)
        cog_graph_add_link(finder->graph, cog_node_at(finder->addresses, spur_object_at(finder->vm, oops[i]).oop), 0);
    cog_graph_add_root(finder->graph, "[special objects]", COG_VM_ROOT);
}

void cog_add_roots(struct cog_graph_reading *reading, const struct cog_vm *vm, u32 process_name_slot)
{
    struct cog_graph *graph = reading->graph;
    AUTO_FREE u8 *is_on_a_stack = xcalloc(graph->nodes.count / 8 + 1, 1);
    struct root_finder finder = {graph, &reading->addresses, vm, process_name_slot, is_on_a_stack};
    u64 perm_start = cog_vm_global(vm, COG_PERM_START), perm_end = reading->moment.epoch.perm_end;
    for (u32 node = 0; perm_start < perm_end && node < graph->nodes.count; node++) {
        if (cog_address_of_node(&reading->addresses, node) - perm_start < perm_end - perm_start)
            ARRAY_PUSH(&graph->permanent, node);
    }

    graph->first_root = graph->nodes.count;
    add_special_objects(&finder);
    add_stack(&finder, cog_node_at(&reading->addresses, reading->moment.frames.running_fp), reading->moment.running);
    graph->first_conditional_root = graph->nodes.count;
    add_waiting_stacks(&finder);
    add_class_variables(&finder, &reading->reader);
    add_variables(&finder, &reading->reader, "Smalltalk", find_globals(&finder));
}
