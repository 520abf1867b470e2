#include "cog/source/chunk.h"

#include "util/text.h"

#include <errno.h>

enum {
    READ_SIZE = 2048
};

static enum cog_listing_fault fault_of_error(ssize_t error)
{
    switch (-error) {
    case ENOENT:
        return COG_FILE_IS_MISSING;
    case EACCES:
        return COG_FILE_IS_DENIED;
    case ESPIPE:
        return COG_FILE_IS_NOT_REGULAR;
    case ENOTSUP:
        return COG_FILE_IS_COMPRESSED;
    default:
        return COG_FILE_IS_UNREADABLE;
    }
}

enum cog_listing_fault cog_read_chunk(struct cog_source_files *files, struct cog_source_pointer pointer,
                                      struct buffer *bytes)
{
    char piece[READ_SIZE];
    bool is_after_bang = false;
    buffer_append(bytes, "", 0);
    for (size_t done = 0; done < COG_MAX_SOURCE_TEXT;) {
        ssize_t size = files->read(files, pointer.file, piece, sizeof piece, pointer.offset + done);
        if (size < 0)
            return fault_of_error(size);
        if (size == 0)
            return is_after_bang ? COG_LISTED : COG_FILE_IS_TOO_SHORT;
        for (const char *at = piece; at < piece + size; at++) {
            if (is_after_bang && *at != '!')
                return COG_LISTED;
            is_after_bang = *at == '!' && !is_after_bang;
            if (!is_after_bang && (bytes->size > 0 || !*at || !strchr(" \t\n\f\r", *at)))
                buffer_append(bytes, at, 1);
        }
        done += size;
    }
    return COG_TEXT_IS_TOO_LARGE;
}

enum cog_listing_fault cog_decode_chunk(iconv_t decoder, const struct buffer *bytes, struct cog_chunk *chunk)
{
    /* The C library lacks that table. */
    if (decoder == (iconv_t)-1)
        return COG_TEXT_WAS_NOT_READ;
    ARRAY_RESERVE(chunk, bytes->size + 1);
    char *from = bytes->data, *to = (char *)chunk->items;
    size_t from_size = bytes->size, to_size = bytes->size * sizeof(wchar_t);
    if (iconv(decoder, &from, &from_size, &to, &to_size) == (size_t)-1)
        return COG_TEXT_DOES_NOT_DECODE;

    bool is_after_cr = false;
    for (const wchar_t *at = chunk->items; at < (wchar_t *)to; at++) {
        wchar_t character = *at;
        if (character != '\n' || !is_after_cr)
            chunk->items[chunk->count++] = character == '\r' ? '\n' : character;
        is_after_cr = character == '\r';
    }
    chunk->items[chunk->count] = 0;
    return COG_LISTED;
}

enum cog_listing_fault cog_spell_chunk(const struct cog_chunk *chunk, char **text)
{
    AUTO_BUFFER struct buffer spelled = {0};
    ARRAY_FOREACH (character, chunk) {
        if (*character == '\n' || *character == '\t')
            buffer_append_text(&spelled, *character == '\n' ? "\n" : "\t");
        else
            text_append_character(&spelled, *character);
    }
    if (spelled.size > COG_MAX_SOURCE_TEXT)
        return COG_TEXT_IS_TOO_LARGE;
    *text = xmemdup(spelled.data, spelled.size + 1);
    return COG_LISTED;
}
