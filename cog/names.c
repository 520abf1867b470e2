#include "cog/names.h"

#include "cog/map.h"
#include "util/array.h"
#include "util/frame_names.h"
#include "util/text.h"

#include <stdatomic.h>
#include <sys/param.h>

enum {
    UNKNOWN_RECEIVER = 1, /* the number of a class that is not known */
    PREFETCHED_BYTES = 1024,
};

/* A method's copy, counted by its slot and the names that have it. */
struct copy {
    u32 references;
    const struct cog_code *code;
    struct cog_map *map;
};

/* `text` is the name of a block in the method. The method's own name is its tail. What each frame needs comes first. */
struct name {
    u64 serial;
    u32 class_index;
    u16 class_size; /* of its text */
    u8 flags;
    u32 last_place; /* a frame mostly stands where the last one of its method did */
    struct cog_spot last_spot;
    struct copy *copy; /* or NULL */
    const struct cog_code *code;
    u64 code_id;
    char text[];
};

struct class_name {
    u32 index, number, size;
    char text[];
};

struct cog_names {
    struct name *slots[COG_NAME_SLOTS];
    struct copy *copies[COG_COPY_SLOTS];
    struct class_name *classes[COG_CLASS_SLOTS];
    /* Earlier frames of the same walk may still point to these. */
    ARRAY(struct name *) replaced;
    ARRAY(struct class_name *) replaced_classes;
    ARRAY(struct cog_frame) frames;
    struct buffer text;
    struct cog_frames decoded;
    const struct cog_layout *layout;
    bool has_innermost_method;
    u32 class_count;
    size_t name_bytes;
};

struct cog_names *cog_names_new(void)
{
    return xcalloc(1, sizeof(struct cog_names));
}

static size_t copy_bytes(const struct copy *copy)
{
    return allocation_bytes(sizeof *copy) + cog_code_bytes(copy->code) + cog_map_bytes(copy->map);
}

static void release_copy(struct cog_names *names, struct copy *copy)
{
    if (!copy || --copy->references)
        return;
    names->name_bytes -= copy_bytes(copy);
    cog_map_free(copy->map);
    cog_code_release(copy->code);
    free(copy);
}

static size_t name_bytes(const struct name *name)
{
    return allocation_bytes(sizeof *name + strlen(name->text) + 1);
}

static void free_name(struct cog_names *names, struct name *name)
{
    if (!name)
        return;
    names->name_bytes -= name_bytes(name);
    release_copy(names, name->copy);
    free(name);
}

static void free_replaced(struct cog_names *names)
{
    ARRAY_FOREACH (name, &names->replaced)
        free_name(names, *name);
    ARRAY_FOREACH (class, &names->replaced_classes)
        free(*class);
    names->replaced.count = names->replaced_classes.count = 0;
}

void cog_names_free(struct cog_names *names)
{
    if (!names)
        return;
    for (size_t i = 0; i < COG_NAME_SLOTS; i++)
        free_name(names, names->slots[i]);
    for (size_t i = 0; i < COG_COPY_SLOTS; i++)
        release_copy(names, names->copies[i]);
    for (size_t i = 0; i < COG_CLASS_SLOTS; i++)
        free(names->classes[i]);
    free_replaced(names);
    ARRAY_FREE(&names->replaced);
    ARRAY_FREE(&names->replaced_classes);
    ARRAY_FREE(&names->frames);
    buffer_free(&names->text);
    free(names);
}

size_t cog_names_bytes(const struct cog_names *names)
{
    return sizeof *names + names->name_bytes + ARRAY_BYTES(&names->frames);
}

const char *cog_names_class(const struct cog_names *names, u32 index, u32 *number)
{
    const struct class_name *class = names->classes[index % COG_CLASS_SLOTS];
    bool is_known = index && class && class->index == index;
    *number = is_known ? class->number : UNKNOWN_RECEIVER;
    return is_known ? class->text : NULL;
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

static void spell_class(struct buffer *text, const struct cog_definition *definition, const u8 *bytes)
{
    if (definition->flags & COG_NAME_ANONYMOUS)
        buffer_append_text(text, begins_with_vowel(bytes, definition->class_name) ? "an " : "a ");
    cog_append_text(text, bytes, definition->class_name);
    buffer_append_text(text, definition->flags & COG_NAME_CLASS_SIDE ? " class" : "");
}

static void define_class(struct cog_names *names, const struct cog_definition *definition, const u8 *bytes)
{
    struct buffer *text = &names->text;
    text->size = 0;
    spell_class(text, definition, bytes);
    struct class_name **slot = &names->classes[definition->class_index % COG_CLASS_SLOTS];
    if (*slot && (*slot)->index == definition->class_index && strcmp((*slot)->text, text->data) == 0)
        return;
    if (*slot) {
        names->name_bytes -= allocation_bytes(sizeof **slot + (*slot)->size + 1);
        ARRAY_PUSH(&names->replaced_classes, *slot);
    }
    names->name_bytes += allocation_bytes(sizeof **slot + text->size + 1);
    *slot = xreallocarray(NULL, sizeof **slot + text->size + 1, 1);
    **slot = (struct class_name){definition->class_index, UNKNOWN_RECEIVER + ++names->class_count, text->size};
    memcpy((*slot)->text, text->data, text->size + 1);
}

/* Returns the size of the class's part, which follows the prefix of a block. */
static size_t spell(struct buffer *text, const struct cog_definition *definition, const u8 *bytes)
{
    size_t class_size = 0;
    text->size = 0;
    buffer_append_text(text, BLOCK_PREFIX);
    if (definition->flags & COG_NAME_PIC) {
        buffer_append_text(text, GENERATED_CODE_PREFIX "PIC ");
    } else if (!(definition->flags & COG_NAME_PROCESS)) {
        spell_class(text, definition, bytes);
        class_size = text->size - strlen(BLOCK_PREFIX);
        buffer_append_text(text, ">>");
    }
    cog_append_text(text, bytes + padded_size(definition->class_name), definition->selector);
    return class_size;
}

/* For the method that has just been spelled. NULL if the copy is malformed. */
static struct copy *read_copy(struct cog_names *names, const struct cog_definition *definition, const u8 *bytes,
                              size_t class_size)
{
    const char *name = names->text.data + strlen(BLOCK_PREFIX);
    const struct cog_code *code = cog_code_new(name, name + class_size + strlen(">>"), bytes, definition->copy_size);
    if (!code || definition->part >= code->part_count) {
        cog_code_release(code);
        return NULL;
    }
    const u8 *machine = definition->machine_size ? bytes + definition->copy_size : NULL;
    struct copy copy = {1, code, cog_map_new(code, definition->part, machine, definition->machine_size, names->layout)};
    names->name_bytes += copy_bytes(&copy);
    return xmemdup(&copy, sizeof copy);
}

static struct copy *find_copy(struct cog_names *names, const struct cog_definition *definition, const u8 *bytes,
                              size_t class_size)
{
    if (!definition->copy || definition->flags & (COG_NAME_PIC | COG_NAME_PROCESS))
        return NULL;
    struct copy **slot = &names->copies[(definition->copy - 1) % COG_COPY_SLOTS];
    if (definition->copy_size) {
        release_copy(names, *slot);
        *slot = read_copy(names, definition, bytes, class_size);
    }
    return *slot;
}

static void define_name(struct cog_names *names, const struct cog_definition *definition, const u8 *bytes)
{
    static _Atomic u64 last_serial;
    size_t class_size = spell(&names->text, definition, bytes);
    bytes += padded_size(definition->class_name) + padded_size(definition->selector);
    struct copy *copy = find_copy(names, definition, bytes, class_size);
    struct name **slot = &names->slots[definition->name % COG_NAME_SLOTS], *old = *slot;
    bool has_same_text = old && old->flags == definition->flags && strcmp(old->text, names->text.data) == 0;
    if (has_same_text && old->copy == copy) {
        old->class_index = definition->class_index;
        return;
    }

    u64 code_id = copy ? copy->code->id : 0;
    struct name *name = *slot = xreallocarray(NULL, sizeof *name + names->text.size + 1, 1);
    *name = (struct name){
        .serial = has_same_text && code_id == old->code_id ? old->serial : atomic_fetch_add(&last_serial, 2),
        .class_index = definition->class_index,
        .class_size = class_size,
        .flags = definition->flags,
        .last_spot = {COG_UNKNOWN, COG_UNKNOWN},
        .last_place = UINT32_MAX,
        .copy = copy,
        .code = copy ? copy->code : NULL,
        .code_id = code_id,
    };
    memcpy(name->text, names->text.data, names->text.size + 1);
    names->name_bytes += name_bytes(name);
    if (copy)
        copy->references++;
    if (old)
        ARRAY_PUSH(&names->replaced, old);
}

/* Returns the definition's size, or 0 if it does not fit in `available`. */
static size_t define(struct cog_names *names, const u8 *bytes, size_t available)
{
    struct cog_definition definition;
    if (available < sizeof definition)
        return 0;
    memcpy(&definition, bytes, sizeof definition);
    size_t size = sizeof definition + padded_size(definition.class_name) + padded_size(definition.selector) +
                  definition.copy_size + definition.machine_size;
    if (size > available)
        return 0;
    if (definition.flags & COG_NAME_CLASS)
        define_class(names, &definition, bytes + sizeof definition);
    else
        define_name(names, &definition, bytes + sizeof definition);
    return roundup(size, sizeof(struct cog_item));
}

/* What the frame itself says of being a block must agree with where it stands. */
static struct cog_spot find_spot(struct name *name, struct cog_item item, bool is_block)
{
    enum cog_position position = item.detail >> COG_POSITION_SHIFT & COG_POSITION_MASK;
    u32 place = position << 16 | item.offset;
    if (name->copy && place != name->last_place) {
        name->last_spot = cog_map_find(name->copy->map, position, item.offset);
        name->last_place = place;
    }
    if (name->last_spot.block == COG_UNKNOWN || (name->last_spot.block != 0) != is_block)
        return (struct cog_spot){is_block ? COG_UNKNOWN : 0, COG_UNKNOWN};
    return name->last_spot;
}

static void find_receiver(const struct cog_names *names, const struct name *name, struct cog_item item,
                          struct cog_frame *frame)
{
    u32 index = item.detail & COG_CLASS_INDEX_MASK, proof = item.detail >> COG_PROOF_SHIFT;
    if (proof == COG_RECEIVER_IN_REGISTER && !(name->copy && cog_map_holds_receiver(name->copy->map, item.offset)))
        index = 0;
    if (index && index == name->class_index)
        return;
    const struct class_name *class = names->classes[index % COG_CLASS_SLOTS];
    if (!index || !class || class->index != index || proof == COG_RECEIVER_ON_STACK) {
        frame->receiver = NAME_OF_UNKNOWN_CLASS;
        frame->receiver_number = UNKNOWN_RECEIVER;
    } else if (class->size != name->class_size ||
               memcmp(class->text, name->text + strlen(BLOCK_PREFIX), class->size) != 0) {
        frame->receiver = class->text;
        frame->receiver_number = class->number;
    }
}

static void describe(struct cog_names *names, struct name *name, struct cog_item item, struct cog_frame *frame)
{
    enum cog_role role = item.name >> COG_ITEM_ROLE_SHIFT;
    bool is_block = role == COG_ROLE_BLOCK || role == COG_ROLE_CALLER_BLOCK_LEAF || name->flags & COG_NAME_BLOCK;
    *frame = (struct cog_frame){
        .name = name->text + !is_block * strlen(BLOCK_PREFIX),
        .serial = name->serial + is_block,
        .is_pic = name->flags & COG_NAME_PIC,
    };
    if (frame->is_pic)
        return;
    find_receiver(names, name, item, frame);
    bool is_leaf = role > COG_ROLE_PROCESS;
    bool wants_pc = is_leaf || names->decoded.stack.has_all_lines || !names->has_innermost_method;
    names->has_innermost_method |= !is_leaf;
    if (!wants_pc && !is_block)
        return;
    frame->code = name->code;
    frame->code_id = name->code_id;
    frame->spot = find_spot(name, item, is_block);
    frame->spot.pc = wants_pc ? frame->spot.pc : 0;
}

/* NULL where the item is no frame, or one too many. */
static struct cog_frame *place_for(struct cog_names *names, enum cog_role role)
{
    if (role <= COG_ROLE_UNNAMED)
        return names->frames.count < COG_MAX_DEPTH ? &names->frames.items[names->frames.count++] : NULL;
    if (role == COG_ROLE_PROCESS)
        return NULL;
    return role == COG_ROLE_ENTRY_LEAF        ? &names->decoded.entry_leaf
           : role == COG_ROLE_NEW_METHOD_LEAF ? &names->decoded.new_method_leaf
                                              : &names->decoded.caller_leaf;
}

static void apply(struct cog_names *names, struct cog_item item)
{
    enum cog_role role = item.name >> COG_ITEM_ROLE_SHIFT;
    struct name *name = role == COG_ROLE_UNNAMED ? NULL : names->slots[item.name % COG_NAME_SLOTS];
    /* A Process's name is no frame's, nor the other way round. */
    if (name && !(name->flags & COG_NAME_PROCESS) == (role == COG_ROLE_PROCESS))
        name = NULL;
    struct cog_frame *frame = place_for(names, role);
    if (role == COG_ROLE_PROCESS)
        names->decoded.process_name = name ? name->text + strlen(BLOCK_PREFIX) : NULL;
    else if (frame && name)
        describe(names, name, item, frame);
    else if (frame)
        *frame = (struct cog_frame){0};
}

/* At a low rate, most names have left the processor's caches. A definition's bytes only fetch something in vain. */
static void prefetch_names(const struct cog_names *names, const u8 *items, size_t size)
{
    struct cog_item item;
    for (size_t at = 0; at + sizeof item <= MIN(size, PREFETCHED_BYTES); at += sizeof item) {
        memcpy(&item, items + at, sizeof item);
        uintptr_t name = (uintptr_t)names->slots[item.name % COG_NAME_SLOTS];
        __builtin_prefetch((const void *)name);
        __builtin_prefetch((const void *)(name + sizeof(struct name) + strlen(BLOCK_PREFIX)));
        __builtin_prefetch(names->classes[item.detail % COG_CLASS_SLOTS]);
    }
}

static bool apply_all(struct cog_names *names, const u8 *items, size_t size)
{
    struct cog_item item;
    prefetch_names(names, items, size);
    ARRAY_RESERVE(&names->frames, MIN(size / sizeof item + 1, COG_MAX_DEPTH));
    for (size_t at = 0, step, repeats = 0; at + sizeof item <= size; at += step) {
        memcpy(&item, items + at, sizeof item);
        step = item.name & COG_ITEM_DEFINES ? define(names, items + at, size - at) : sizeof item;
        if (step == 0)
            return false;
        bool is_frame = item.name >> COG_ITEM_ROLE_SHIFT <= COG_ROLE_BLOCK;
        repeats = !is_frame                                                              ? 0
                  : repeats && memcmp(&item, items + at - sizeof item, sizeof item) == 0 ? repeats + 1
                                                                                         : 1;
        /* The first of a recursion may be the innermost frame, which alone has a pc. */
        if (repeats > 2 && names->frames.count < COG_MAX_DEPTH) {
            names->frames.items[names->frames.count] = names->frames.items[names->frames.count - repeats + 2];
            names->frames.count++;
        } else if (!(item.name & COG_ITEM_DEFINES)) {
            apply(names, item);
        }
    }
    return true;
}

const struct cog_frames *cog_names_decode(struct cog_names *names, const struct cog_layout *layout, const void *walked,
                                          size_t size)
{
    struct cog_frames *decoded = &names->decoded;
    free_replaced(names);
    names->frames.count = 0;
    names->layout = layout;
    names->has_innermost_method = false;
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
