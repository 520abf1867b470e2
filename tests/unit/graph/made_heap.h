/* A VM's memory in an array, with just enough of an image to have holders: globals, and a Process named `main` that
 * runs in two frames. There is one at a time. */
#pragma once

#include "cog/graph/holders.h"

enum made_class {
    MADE_ARRAY = 40,
    MADE_NODE, /* with the variables `left` and `right` */
    MADE_LEAF,
    MADE_BYTES,
    MADE_OTHER,
    MADE_PROCESS,
    MADE_FIRST_FREE, /* for made_class() */
    MADE_CLASS_LIMIT = 60,
};

enum {
    MADE_PROCESS_NAME = 4
};

struct made_heap {
    struct cog_reader reader;
    u64 *globals; /* by enum cog_global */
    u64 nil;
    u64 *temporary; /* of the outer frame, Node>>run */
    /* Called before each read. */
    void (*on_read)(u64 address, size_t size);
    int steps_left;
    bool has_time_to_spare;

    u64 start; /* of the memory */
};

extern struct made_heap made;

void made_heap_create(void);

/* `variables` ends with NULL. */
u64 made_class(u32 index, const char *name, const char *const *variables);
u64 made_method(u64 class, const char *selector);
u64 made_block(u64 method);
u64 made_process(enum cog_space space, const char *name);
u64 made_object(enum cog_space space, u32 class_index, u64 slots);
u64 *made_word(u64 address);
/* It remembers the object as the VM would. */
void made_store(u64 object, u64 slot, u64 value);
u64 made_node(enum cog_space space, u64 left, u64 right);
void made_global(const char *name, u64 value);

/* Its clock is the count of full collections. */
struct cog_holders made_ask(const char *class_name);
