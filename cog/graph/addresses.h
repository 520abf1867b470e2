/* Where a graph's nodes are in the VM. Until all nodes are known, a link holds its target's address, shortened to 31
 * bits: the number of a chunk of memory, and a word in it. A zeroed struct is empty. */
#pragma once

#include "cog/graph/graph.h"

struct cog_addresses {
    ARRAY(u32) of_nodes; /* shortened */

    ARRAY(u64) chunks;
    struct map chunk_numbers; /* + 1 */
    struct {
        u64 chunk;
        u32 number;
    } recent[1024];

    /* A bit for each word at which a node begins. */
    struct cog_word_group *groups;
    size_t group_count;
    u32 *nodes_by_address;
};

void cog_addresses_clear(struct cog_addresses *addresses);

/* COG_NO_NODE once the addresses lie all over more memory than a graph may have. */
u32 cog_address_shorten(struct cog_addresses *addresses, u64 address);
u64 cog_address_lengthen(const struct cog_addresses *addresses, u32 shortened);
u64 cog_address_of_node(const struct cog_addresses *addresses, u32 node);

/* Call it once all nodes are there. Of several at one address the last stays, and the others get COG_NO_KIND. */
void cog_addresses_index(struct cog_addresses *addresses, struct cog_graph *graph);
/* Afterwards these give a node or COG_NO_NODE. */
u32 cog_node_at_short(const struct cog_addresses *addresses, u32 shortened);
u32 cog_node_at(struct cog_addresses *addresses, u64 address);
/* Frees the memory that those two need. */
void cog_addresses_drop_index(struct cog_addresses *addresses);
