/* The name of each step from a holder to what it holds: `Class.variable`, `Class[]`, or an activation's method. */
#include "cog/graph/naming.h"

#include "cog/heap/classes.h"
#include "cog/heap/variables.h"
#include "cog/walker.h"
#include "util/frame_names.h"

static u32 variable_step(struct cog_graph *graph, const struct cog_vm *vm, const char *class_name,
                         struct spur_object class, u64 slot)
{
    AUTO_BUFFER struct buffer step = {0};
    buffer_printf(&step, "%s.", class_name);
    if (!spur_append_text(&step, vm, spur_variable_name(vm, class, slot)))
        buffer_printf(&step, "%llu", slot + 1);
    return cog_graph_name(graph, step.data);
}

static void name_class(struct cog_graph_reading *reading, const struct cog_vm *vm, struct cog_kind *kind)
{
    struct cog_graph *graph = reading->graph;
    struct spur_object class = spur_class_at(vm, kind->class_index);
    AUTO_FREE char *name = spur_class_name(vm, class) ?: xasprintf(UNNAMED_CLASS_FORMAT, kind->class_index);
    u64 size = spur_instance_size(vm, class);
    AUTO_FREE char *other = xasprintf(size > COG_INDEXED ? "%s.?" : "%s[]", name);
    kind->class_node = cog_node_at(&reading->addresses, class.oop);
    kind->name = cog_graph_name(graph, name);
    kind->other_step = cog_graph_name(graph, other);
    AUTO_FREE char *to_class = xasprintf("%s.[class]", name);
    kind->class_step = cog_graph_name(graph, to_class);
    kind->first_step = graph->steps.count;
    kind->fixed_count = size < COG_INDEXED ? size : COG_INDEXED;
    for (u32 slot = 0; slot < kind->fixed_count; slot++)
        ARRAY_PUSH(&graph->steps, variable_step(graph, vm, name, class, slot));
}

/* A context outlives its frame, and another frame may have taken the place. */
static void check_marriage(const struct cog_graph *graph, u32 context)
{
    u32 *frame = cog_graph_find_link(graph, context, COG_TO_FRAME);
    if (frame && cog_graph_follow(graph, *frame & ~COG_CHANGED, COG_TO_CONTEXT) != context)
        *frame = COG_NO_NODE;
}

static void name_activations(struct cog_graph_reading *reading, const struct cog_vm *vm)
{
    struct cog_graph *graph = reading->graph;
    u32 plain_kind = map_get(&graph->kind_by_class, CLASS_INDEX_CONTEXT);
    struct cog_target target;
    cog_build_target(vm->build, vm->bias, &target);
    struct cog_walker *walker = cog_walker_new(&target, vm->build->fp_ranges, vm->memory);
    struct map kinds = {0};
    for (u32 node = 0; plain_kind && node < graph->nodes.count; node++) {
        if (graph->nodes.items[node].kind != plain_kind)
            continue;
        check_marriage(graph, node);
        u32 method = cog_graph_follow(graph, node, CONTEXT_METHOD);
        bool is_block = cog_graph_find_link(graph, node, CONTEXT_CLOSURE);
        u64 key = (u64)method << 1 | is_block;
        if (!map_get(&kinds, key)) {
            if (!reading->reader.may_go_on(&reading->reader, false))
                break;
            struct cog_kind kind = graph->kinds.items[plain_kind];
            const char *name = cog_walker_name_code(walker, cog_address_of_node(&reading->addresses, method), is_block);
            kind.fixed_count = 0;
            kind.other_step = cog_graph_name(graph, name ?: NAME_OF_NAMELESS);
            map_put(&kinds, key, cog_graph_add_kind(graph, kind));
        }
        graph->nodes.items[node].kind = map_get(&kinds, key);
    }
    map_free(&kinds);
    cog_walker_free(walker);
}

void cog_name_steps(struct cog_graph_reading *reading, const struct cog_vm *vm)
{
    ARRAY_FOREACH (kind, &reading->graph->kinds) {
        if (kind->class_index > CLASS_INDEX_LAST_HIDDEN && reading->reader.may_go_on(&reading->reader, false))
            name_class(reading, vm, kind);
    }
    name_activations(reading, vm);
}
