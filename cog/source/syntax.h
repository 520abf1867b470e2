/* Parses a method's text into a tree that has only what the order of its bytecodes depends on. */
#pragma once

#include "cog/source/chunk.h"

enum {
    COG_MAX_NESTING = 400
};

enum cog_node_kind {
    COG_NODE_LEAF,       /* a variable or a literal */
    COG_NODE_ASSIGNMENT, /* its child is the value */
    COG_NODE_RETURN,     /* likewise */
    COG_NODE_SEND,       /* the receiver, and then the arguments */
    COG_NODE_CASCADE,    /* the sends; all but the first go to a leaf */
    COG_NODE_BRACE,      /* the elements */
    COG_NODE_BLOCK,      /* the statements; the method's body is one too */
};

/* Nodes name each other by index, and 0 is none. */
struct cog_node {
    enum cog_node_kind kind;
    u32 line;     /* of its arrow, its opening bracket, or its selector's first word */
    u32 end_line; /* of a block's closing bracket, or the method's last word */
    u32 first_child, last_child, next;
    u32 selector; /* an offset in `selectors` */
    u32 argument_count, temporary_count;
};

/* A block's node comes after those of all the blocks that open before it. */
struct cog_syntax {
    ARRAY(struct cog_node) nodes;
    struct buffer selectors; /* clean texts with their NULs */
    u32 body;
    u32 primitive_line; /* 0 without such a pragma */
};

/* Clear it also after a fault. */
enum cog_listing_fault cog_parse_method(const struct cog_chunk *chunk, const char *selector, struct cog_syntax *syntax);
void cog_syntax_clear(struct cog_syntax *syntax);

/* `copied` is a Symbol from the VM, which may have been cut. */
bool cog_is_same_selector(const char *copied, const char *written);
