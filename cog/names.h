/* Decodes the items of a walk (cog/stack.h) into names. It holds the reader's copy of the name cache, so it must see
 * every walk of one walker, in order. */
#pragma once

#include "cog/code.h"
#include "cog/stack.h"
#include "cog/target.h"
#include "util/buffer.h"

struct cog_names;

/* A NULL name in a frame is a method that could not be named, and in a leaf means that none was offered. */
struct cog_frame {
    const char *name;
    u64 serial; /* equal serials mean equal names, among all decoders */
    bool is_pic;
    const struct cog_code
        *code; /* NULL unless the spot needed it. Equal serials mean equal code, where both have it. */
    u64 code_id;
    struct cog_spot spot; /* a pc of 0 was not looked for; nor then was the code, unless it is a block's */
    /* NULL if the receiver's class is the method's own. Equal numbers mean equal names, within one serial. */
    const char *receiver;
    u32 receiver_number;
};

/* The names last until the next decode. */
struct cog_frames {
    struct cog_stack stack;
    const char *process_name;
    struct cog_frame entry_leaf, new_method_leaf, caller_leaf;
    u32 count;
    const struct cog_frame *frames; /* innermost first */
};

struct cog_names *cog_names_new(void);
void cog_names_free(struct cog_names *names);

/* The memory that it holds. */
size_t cog_names_bytes(const struct cog_names *names);

/* `walked` is a `struct cog_stack` and its items. Malformed ones end the stack as COG_END_UNREADABLE. */
const struct cog_frames *cog_names_decode(struct cog_names *names, const struct cog_layout *layout, const void *walked,
                                          size_t size);

/* The class with that index, if the walks until now have named it; else NULL. It lasts until the next decode. Equal
 * numbers mean equal names, within one decoder. */
const char *cog_names_class(const struct cog_names *names, u32 index, u32 *number);

/* Appends the text of a String or Symbol. `text` is its size with the COG_TEXT_ bits. */
void cog_append_text(struct buffer *name, const u8 *bytes, u32 text);
