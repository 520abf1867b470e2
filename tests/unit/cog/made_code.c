#include "tests/unit/cog/made_code.h"

#include "util/buffer.h"

#include <string.h>

static void append_padded(struct buffer *copy, const void *bytes, size_t size)
{
    buffer_append(copy, bytes, size);
    buffer_append(copy, "", size % 2);
}

struct cog_code *make_code(const struct made_part *parts, size_t count)
{
    struct buffer copy = {0};
    for (const struct made_part *part = parts; part < parts + count; part++) {
        struct cog_copied_part copied = {(u64)part->is_sista << 63 | MADE_LITERALS << 3 | 1, (u16)part->size};
        buffer_append(&copy, &copied, sizeof copied);
        append_padded(&copy, part->bytes, part->size);
        for (const struct cog_literal *literal = part->literals; literal < part->literals + MADE_LITERALS; literal++) {
            u16 word = literal->symbol ? COG_COPIED_SYMBOL | strlen(literal->symbol)
                       : literal->part ? COG_COPIED_BLOCK | literal->part
                                       : 0;
            buffer_append(&copy, &word, sizeof word);
            if (literal->symbol)
                append_padded(&copy, literal->symbol, strlen(literal->symbol));
        }
    }
    struct cog_code *code = cog_code_new("Made>>run", "run", (const u8 *)copy.data, copy.size);
    buffer_free(&copy);
    return code;
}
