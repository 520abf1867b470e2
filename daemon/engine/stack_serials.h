/* Gives each distinct stack a serial, so that a sample's frames are looked up once, and not once for each recording. */
#pragma once

#include "daemon/host/account.h"
#include "daemon/model/sample.h"
#include "util/array.h"
#include "util/map.h"

struct stack_node {
    uint64_t frame_serial, variant, parent_serial; /* the variant is its address, or its details */
};

/* A prefix tree. A zeroed one is empty. */
struct stack_serials {
    ARRAY(struct stack_node) nodes;
    struct map node_by_hash; /* an index + 1 */
    uint64_t first_serial;   /* of node 0 */
    ARRAY(uint64_t) last;    /* the answer of the last call */
    struct charge bytes;
};

/* For each frame, the serial of the stack that ends in it. The array lasts until the next call. Loop only. */
const uint64_t *stack_serials_find(struct stack_serials *serials, const struct sample_frame *frames, uint32_t count,
                                   enum frame_detail details);

/* Stacks get new serials afterwards. None is ever reused. */
void stack_serials_clear(struct stack_serials *serials);
