#include "daemon/engine/stack_serials.h"

#include "daemon/model/details.h"

/* The tree starts anew when it is this large. */
enum {
    MAX_NODES = 1 << 16
};

void stack_serials_clear(struct stack_serials *serials)
{
    ARRAY_FREE(&serials->nodes);
    ARRAY_FREE(&serials->last);
    map_free(&serials->node_by_hash);
    charge_set(&serials->bytes, 0);
}

static bool is_node(const struct stack_serials *serials, size_t index, const struct stack_node *wanted)
{
    return memcmp(&serials->nodes.items[index], wanted, sizeof *wanted) == 0;
}

static uint64_t serial_of(struct stack_serials *serials, const struct stack_node *node)
{
    uint64_t key = hash_word(node->parent_serial, hash_word(node->frame_serial, node->variant));
    for (uint64_t found; (found = map_get(&serials->node_by_hash, key)); key++) {
        if (is_node(serials, found - 1, node))
            return serials->first_serial + found - 1;
    }
    ARRAY_PUSH(&serials->nodes, *node);
    map_put(&serials->node_by_hash, key, serials->nodes.count);
    return serials->first_serial + serials->nodes.count - 1;
}

const uint64_t *stack_serials_find(struct stack_serials *serials, const struct sample_frame *frames, uint32_t count,
                                   enum frame_detail details)
{
    static uint64_t trees;
    if (serials->nodes.count + count > MAX_NODES)
        stack_serials_clear(serials);
    if (serials->nodes.count == 0)
        serials->first_serial = ++trees * MAX_NODES;

    ARRAY_RESERVE(&serials->last, count);
    uint64_t *stack = serials->last.items;
    for (uint32_t i = 0; i < count; i++) {
        struct stack_node node = {frames[i].serial, frames[i].address | sample_frame_variant(&frames[i], details),
                                  i ? stack[i - 1] : 0};
        /* Most samples share their outer frames with the one before. */
        if (i >= serials->last.count || !is_node(serials, stack[i] - serials->first_serial, &node))
            stack[i] = serial_of(serials, &node);
    }
    serials->last.count = count;
    charge_set(&serials->bytes, ARRAY_BYTES(&serials->nodes) + map_bytes(&serials->node_by_hash));
    return stack;
}
