/* Makes the graph of a running VM's heap.
 *
 * Old objects stay in place until a full collection, so they are read once before the moment (moment.h) and once after
 * it. A link that both readings have is taken to have been there at that moment. So is one that both of the moment's
 * copies have. A full collection during any of this spoils it. */
#pragma once

#include "cog/graph/moment.h"

struct cog_graph_reading {
    struct cog_scan scan;     /* first, so that its callbacks find the rest */
    struct cog_reader reader; /* it also gives up once the graph is past a limit */
    struct cog_reader *source;
    struct cog_graph *graph;
    struct cog_addresses addresses;
    struct cog_linker linker;
    u64 bytes;
    u32 restarts; /* of the scan */

    /* Old objects that have no node yet, as they pointed to young ones. */
    struct cog_address_list deferred;
    /* Old objects that changed or were doubted in an earlier reading, and so are made part of the moment. */
    struct cog_address_list *restless;

    struct cog_moment moment;
    u32 spoiled_moments, switched_moments;
    u32 first_of_moment, first_frame; /* nodes; the frames are the last before the roots */
};

/* It must stay where it is. `restless` must outlive it, and is added to. */
void cog_reading_init(struct cog_graph_reading *reading, struct cog_graph *graph, struct cog_reader *reader,
                      struct cog_address_list *restless);
void cog_reading_clear(struct cog_graph_reading *reading);

/* The first reading of every node. It tries until the reader gives up, or the graph is past a limit. */
bool cog_reading_take(struct cog_graph_reading *reading);

/* The second. Afterwards the links have nodes for targets, and go past forwarders. Of those that changed, the moment's
 * are marked, and the others are cut. False if the reading is spoiled. */
bool cog_reading_confirm(struct cog_graph_reading *reading);

/* Whether the old objects still are where they were read. */
bool cog_reading_holds(struct cog_graph_reading *reading);
