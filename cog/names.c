#include "cog/names.h"

#include "util/array.h"
#include "util/frame_names.h"
#include "util/text.h"

#include <stdatomic.h>
#include <sys/param.h>

/* `text` is the name of a block in the method. The method's own name is its tail. */
struct name {
    u64 serial;
    u16 flags;
    char text[];
};

struct cog_names {
    struct name *slots[COG_NAME_SLOTS];
    ARRAY(struct name *) replaced; /* earlier frames of the same walk may still point to these */
    ARRAY(struct cog_frame) frames;
    struct buffer text;
    struct cog_frames decoded;
    size_t name_bytes;
};

struct cog_names *cog_names_new(void)
{
    return xcalloc(1, sizeof(struct cog_names));
}

static void free_replaced(struct cog_names *names)
{
    ARRAY_FOREACH (name, &names->replaced)
        free(*name);
    names->replaced.count = 0;
}

void cog_names_free(struct cog_names *names)
{
    if (!names)
        return;
    for (size_t i = 0; i < COG_NAME_SLOTS; i++)
        free(names->slots[i]);
    free_replaced(names);
    ARRAY_FREE(&names->replaced);
    ARRAY_FREE(&names->frames);
    buffer_free(&names->text);
    free(names);
}

size_t cog_names_bytes(const struct cog_names *names)
{
    return sizeof *names + names->name_bytes + ARRAY_BYTES(&names->frames);
}

/* Half a UTF-8 sequence at the end would make all of the text read as Latin-1. */
static size_t without_last_sequence(const u8 *bytes, size_t size)
{
    for (size_t back = 1; back <= size && back <= 4 && bytes[size - back] >= 0x80; back++) {
        if (bytes[size - back] >= 0xC0)
            return size - back;
    }
    return size;
}

void cog_append_text(struct buffer *name, const u8 *bytes, u32 text)
{
    size_t size = text & COG_TEXT_SIZE_MASK;
    if (text & COG_TEXT_WIDE) {
        for (u32 at = 0, character; at + sizeof character <= size; at += sizeof character) {
            memcpy(&character, bytes + at, sizeof character);
            /* Squeak keeps a language tag above the code point. */
            text_append_character(name, character & 0x3FFFFF);
        }
    } else {
        text_append_bytes(name, bytes, text & COG_TEXT_CUT ? without_last_sequence(bytes, size) : size);
    }
    if (text & COG_TEXT_CUT)
        buffer_append_text(name, "…");
}

static size_t padded_size(u16 text)
{
    return ((text & COG_TEXT_SIZE_MASK) + 1) & ~1U;
}

static bool begins_with_vowel(const u8 *bytes, u16 text)
{
    return text & COG_TEXT_SIZE_MASK && !(text & COG_TEXT_WIDE) && bytes[0] && strchr("AEIOU", bytes[0]);
}

static void spell(struct buffer *text, const struct cog_definition *definition, const u8 *bytes)
{
    text->size = 0;
    buffer_append_text(text, BLOCK_PREFIX);
    if (definition->flags & COG_NAME_PIC) {
        buffer_append_text(text, GENERATED_CODE_PREFIX "PIC ");
    } else if (!(definition->flags & COG_NAME_PROCESS)) {
        if (definition->flags & COG_NAME_ANONYMOUS)
            buffer_append_text(text, begins_with_vowel(bytes, definition->class_name) ? "an " : "a ");
        cog_append_text(text, bytes, definition->class_name);
        buffer_append_text(text, definition->flags & COG_NAME_CLASS_SIDE ? " class>>" : ">>");
    }
    cog_append_text(text, bytes + padded_size(definition->class_name), definition->selector);
}

/* Returns the definition's size, or 0 if it does not fit in `available`. */
static size_t define(struct cog_names *names, const u8 *bytes, size_t available)
{
    static _Atomic u64 last_serial;
    struct cog_definition definition;
    if (available < sizeof definition)
        return 0;
    memcpy(&definition, bytes, sizeof definition);
    size_t size = sizeof definition + padded_size(definition.class_name) + padded_size(definition.selector);
    if (size > available)
        return 0;

    spell(&names->text, &definition, bytes + sizeof definition);
    struct name **slot = &names->slots[definition.item % COG_NAME_SLOTS];
    if (*slot && (*slot)->flags == definition.flags && strcmp((*slot)->text, names->text.data) == 0)
        return size;
    if (*slot) {
        names->name_bytes -= allocation_bytes(sizeof **slot + strlen((*slot)->text) + 1);
        ARRAY_PUSH(&names->replaced, *slot);
    }
    names->name_bytes += allocation_bytes(sizeof **slot + strlen(names->text.data) + 1);
    *slot = xreallocarray(NULL, sizeof **slot + names->text.size + 1, 1);
    (*slot)->serial = atomic_fetch_add(&last_serial, 2);
    (*slot)->flags = definition.flags;
    memcpy((*slot)->text, names->text.data, names->text.size + 1);
    return size;
}

static struct cog_frame frame_for(const struct name *name, bool is_embedded_block)
{
    if (!name)
        return (struct cog_frame){0};
    bool is_block = is_embedded_block | !!(name->flags & COG_NAME_BLOCK);
    return (struct cog_frame){
        .name = name->text + !is_block * strlen(BLOCK_PREFIX),
        .serial = name->serial + is_block,
        .is_pic = name->flags & COG_NAME_PIC,
    };
}

static void apply(struct cog_names *names, u16 item)
{
    enum cog_role role = (item & ~COG_ITEM_DEFINES) >> COG_ITEM_ROLE_SHIFT;
    const struct name *name = role == COG_ROLE_UNNAMED ? NULL : names->slots[item % COG_NAME_SLOTS];
    /* A Process's name is no frame's, nor the other way round. */
    if (name && !(name->flags & COG_NAME_PROCESS) == (role == COG_ROLE_PROCESS))
        name = NULL;
    struct cog_frame frame = frame_for(name, role == COG_ROLE_BLOCK || role == COG_ROLE_CALLER_BLOCK_LEAF);
    switch (role) {
    case COG_ROLE_FRAME:
    case COG_ROLE_BLOCK:
    case COG_ROLE_UNNAMED:
        if (names->frames.count < COG_MAX_DEPTH)
            ARRAY_PUSH(&names->frames, frame);
        break;
    case COG_ROLE_PROCESS:
        names->decoded.process_name = frame.name;
        break;
    case COG_ROLE_ENTRY_LEAF:
        names->decoded.entry_leaf = frame;
        break;
    case COG_ROLE_NEW_METHOD_LEAF:
        names->decoded.new_method_leaf = frame;
        break;
    case COG_ROLE_CALLER_LEAF:
    case COG_ROLE_CALLER_BLOCK_LEAF:
        names->decoded.caller_leaf = frame;
        break;
    }
}

/* Nearly every item is a method's or a block's frame whose name is known, so runs of those have a loop of their own.
 * Returns the size of the run. */
static size_t apply_known_frames(struct cog_names *names, const u8 *items, size_t size)
{
    struct cog_frame *frames = names->frames.items + names->frames.count;
    size_t count = 0, most = MIN(size / sizeof(u16), COG_MAX_DEPTH - names->frames.count);
    for (u16 item; count < most; count++) {
        memcpy(&item, items + count * sizeof item, sizeof item);
        const struct name *name = names->slots[item % COG_NAME_SLOTS];
        if (item >> COG_ITEM_ROLE_SHIFT > COG_ROLE_BLOCK || !name || name->flags & COG_NAME_PROCESS)
            break;
        frames[count] = frame_for(name, item >> COG_ITEM_ROLE_SHIFT == COG_ROLE_BLOCK);
    }
    names->frames.count += count;
    return count * sizeof(u16);
}

static bool apply_all(struct cog_names *names, const u8 *items, size_t size)
{
    ARRAY_RESERVE(&names->frames, MIN(size / sizeof(u16) + 1, COG_MAX_DEPTH));
    size_t at = apply_known_frames(names, items, size);
    while (at + sizeof(u16) <= size) {
        u16 item;
        memcpy(&item, items + at, sizeof item);
        size_t step = item & COG_ITEM_DEFINES ? define(names, items + at, size - at) : sizeof item;
        if (step == 0)
            return false;
        apply(names, item);
        at += step;
        at += apply_known_frames(names, items + at, size - at);
    }
    return true;
}

const struct cog_frames *cog_names_decode(struct cog_names *names, const void *walked, size_t size)
{
    struct cog_frames *decoded = &names->decoded;
    free_replaced(names);
    names->frames.count = 0;
    *decoded = (struct cog_frames){.stack.end = COG_END_UNREADABLE};
    if (size >= sizeof decoded->stack) {
        memcpy(&decoded->stack, walked, sizeof decoded->stack);
        if (decoded->stack.item_bytes > size - sizeof decoded->stack || decoded->stack.end >= COG_END_COUNT ||
            !apply_all(names, (const u8 *)walked + sizeof decoded->stack, decoded->stack.item_bytes))
            decoded->stack.end = COG_END_UNREADABLE;
    }
    decoded->frames = names->frames.items;
    decoded->count = names->frames.count;
    return decoded;
}
