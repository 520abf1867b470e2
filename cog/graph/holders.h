/* What keeps a running VM's objects alive. The memory that this takes grows with the heap, and all of it is untrusted.
 */
#pragma once

#include "cog/graph/graph.h"

enum {
    COG_MAX_STEPS = 64,           /* of one path */
    COG_MAX_LISTED_STEPS = 40000, /* of an answer; the smallest of the rest are put together */
};

struct cog_question {
    /* With a name, the answer has the shortest paths to that class's instances. With NULL, it has all objects by
     * dominator. */
    const char *class_name;
    u32 process_name_slot;
    u64 (*elapsed_ns)(struct cog_reader *reader);
    u64 spare_ns; /* until then, a reading that is merely poor is taken again */
};

enum cog_holders_outcome {
    COG_HOLDERS_FOUND,
    COG_HOLDERS_NO_CLASS,
    COG_HOLDERS_NO_ROOT, /* the special objects were not found, so all would look unreachable */
    COG_HOLDERS_PAST_LIMIT,
    COG_HOLDERS_FROZEN_IN_COLLECTION,
    /* The reader gave up, and this is what it met until then. */
    COG_HOLDERS_MET_FULL_GC,
    COG_HOLDERS_MET_SCAVENGES,
    COG_HOLDERS_UNFINISHED,
};

struct cog_holder_facts {
    enum cog_holders_outcome outcome;
    enum cog_graph_limit limit;
    /* Of the objects that were asked about. The doubted ones are among the live. */
    struct cog_amount live, doubted, unreachable;
    u64 elapsed_ns; /* at the moment that the answer is about */
    u32 is_damaged;
    u32 has_switched; /* Processes while the stacks were copied, so that some of a stack may be missing */
    u32 has_only_old; /* the young objects could not be copied at all */
    u32 lacks_young;  /* some links to young objects, or from them, could not be read in time */
};

/* A path is a step and its ancestors. `parent` counts from 1, and is 0 for a root. */
struct cog_step {
    u32 parent, name;
    struct cog_amount own; /* of the objects that the path ends at */
};

struct cog_holders {
    struct cog_holder_facts facts;
    ARRAY(struct cog_step) steps; /* each after its parent */
    struct text_table names;
};

/* It tries until the reader gives up. */
void cog_holders_find(struct cog_holders *holders, struct cog_reader *reader, const struct cog_question *question);
void cog_holders_clear(struct cog_holders *holders);
