#include "cog/code.h"

#include "cog/layout.h"
#include "cog/names.h"
#include "util/array.h"

#include <stdatomic.h>

struct counted_code {
    struct cog_code code; /* first, so that a holder's pointer finds the rest */
    atomic_uint references;
    ARRAY(struct cog_part) parts;
    ARRAY(struct cog_literal) literals;
    struct buffer texts; /* the name, the selector and each Symbol, with their NULs */
    u8 copy[];
};

struct copy_reader {
    struct counted_code *made;
    size_t at;
    bool is_named[COG_MAX_PARTS];
};

/* NULL past the end. */
static const u8 *take(struct copy_reader *reader, size_t size)
{
    size_t start = reader->at;
    reader->at += (size + 1) & ~(size_t)1;
    return reader->at <= reader->made->code.copy_size ? reader->made->copy + start : NULL;
}

/* A Symbol's pointer is only a mark until the texts have stopped moving. */
static bool read_literal(struct copy_reader *reader)
{
    struct counted_code *made = reader->made;
    struct cog_literal literal = {0};
    const u8 *bytes = take(reader, sizeof(u16));
    u16 word;
    if (!bytes)
        return false;
    memcpy(&word, bytes, sizeof word);
    if (word & COG_COPIED_SYMBOL) {
        if (!(bytes = take(reader, word & COG_TEXT_SIZE_MASK)))
            return false;
        cog_append_text(&made->texts, bytes, word);
        buffer_append(&made->texts, "", 1);
        literal.symbol = "";
    } else if (word & COG_COPIED_BLOCK) {
        /* A block comes after the part that holds it, so there can be no cycle. */
        literal.part = word & ~COG_COPIED_BLOCK;
        if (literal.part <= made->parts.count || literal.part >= COG_MAX_PARTS || reader->is_named[literal.part])
            return false;
        reader->is_named[literal.part] = true;
    }
    ARRAY_PUSH(&made->literals, literal);
    return true;
}

static bool read_part(struct copy_reader *reader)
{
    struct cog_copied_part copied;
    const u8 *bytes = take(reader, sizeof copied);
    if (!bytes || reader->made->parts.count == COG_MAX_PARTS)
        return false;
    memcpy(&copied, bytes, sizeof copied);
    struct cog_part part = {
        .header = copied.header,
        .literal_count = method_literal_count(copied.header),
        .size = copied.size,
        .first_pc = (method_literal_count(copied.header) + 1) * WORD + 1,
        .bytes = take(reader, copied.size),
    };
    for (u32 i = 0; part.bytes && i < part.literal_count; i++) {
        if (!read_literal(reader))
            return false;
    }
    ARRAY_PUSH(&reader->made->parts, part);
    return part.bytes != NULL;
}

static const char *next_text(const char *text)
{
    return text + strlen(text) + 1;
}

/* Returns false if a literal names a part that is not there. */
static bool settle_pointers(struct counted_code *made)
{
    struct cog_code *code = &made->code;
    code->name = made->texts.data;
    const char *text = code->selector = next_text(code->name);
    ARRAY_FOREACH (literal, &made->literals) {
        if (literal->symbol)
            literal->symbol = text = next_text(text);
        if (literal->part >= made->parts.count)
            return false;
    }
    size_t first = 0;
    ARRAY_FOREACH (part, &made->parts) {
        part->literals = part->literal_count ? made->literals.items + first : NULL;
        first += part->literal_count;
    }
    code->parts = made->parts.items;
    code->part_count = made->parts.count;
    return true;
}

/* FNV-1a. History and files keep ids, so the hash must be the same in every run. */
static u64 add_to_id(u64 id, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        id = (id ^ ((const u8 *)bytes)[i]) * 0x100000001B3;
    return id;
}

struct cog_code *cog_code_new(const char *name, const char *selector, const u8 *copy, size_t size)
{
    if (size == 0 || size > COG_MAX_COPY)
        return NULL;
    struct counted_code *made = xcalloc(1, sizeof *made + size);
    made->references = 1;
    made->code.copy = memcpy(made->copy, copy, size);
    made->code.copy_size = size;
    made->code.id = add_to_id(add_to_id(0xCBF29CE484222325, name, strlen(name)), copy, size) ?: 1;
    buffer_append(&made->texts, name, strlen(name) + 1);
    buffer_append(&made->texts, selector, strlen(selector) + 1);

    struct copy_reader reader = {.made = made};
    bool is_whole = true;
    while (is_whole && reader.at < size)
        is_whole = read_part(&reader);
    if (is_whole && settle_pointers(made))
        return &made->code;
    cog_code_release(&made->code);
    return NULL;
}

const struct cog_code *cog_code_hold(const struct cog_code *code)
{
    if (code)
        atomic_fetch_add(&((struct counted_code *)code)->references, 1);
    return code;
}

void cog_code_release(const struct cog_code *code)
{
    struct counted_code *made = (struct counted_code *)code;
    if (!made || atomic_fetch_sub(&made->references, 1) != 1)
        return;
    ARRAY_FREE(&made->parts);
    ARRAY_FREE(&made->literals);
    buffer_free(&made->texts);
    free(made);
}

size_t cog_code_bytes(const struct cog_code *code)
{
    const struct counted_code *made = (const struct counted_code *)code;
    if (!made)
        return 0;
    return allocation_bytes(sizeof *made + code->copy_size) + ARRAY_BYTES(&made->parts) + ARRAY_BYTES(&made->literals) +
           made->texts.capacity;
}
