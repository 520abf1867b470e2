/* The parser that makes a graph of a VM's heap, and what it and the daemon say to each other. It gets a descriptor of
 * the VM's memory and one request. It answers with a struct holders_reply, and then with a packet for each step. */
#pragma once

#include "cog/graph/holders.h"
#include "cog/stack.h"

enum {
    HOLDERS_TIME_LIMIT_S = 60,
    HOLDERS_READING_S = 30, /* of that; the rest is for the graph */
    HOLDERS_MEMORY_GIB = 4,
    MAX_STEP_NAME = 10 * COG_MAX_TEXT, /* two texts in which each byte is spelled as four, and what joins them */
};

struct holders_request {
    struct cog_build build; /* to be settled again, since it holds a pointer */
    u64 bias;
    u32 process_name_slot;
    bool is_frozen;
    char class_name[MAX_STEP_NAME]; /* empty for all objects, by dominator */
};

struct holders_reply {
    struct cog_holder_facts facts;
    u64 step_count;
};

/* The packet ends with the name's NUL. */
struct step_reply {
    struct cog_amount own;
    u32 parent;
    char name[MAX_STEP_NAME];
};

void holders_serve(int socket, int memory_fd, const struct holders_request *request);
