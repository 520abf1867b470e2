/* Reads a chunk of a .sources or .changes file: the text up to a lone `!`. */
#pragma once

#include "cog/source/trailer.h"

#include <iconv.h>
#include <wchar.h>

/* Each line end is a \n. A 0 follows the last character. */
struct cog_chunk {
    wchar_t *items;
    size_t count, capacity;
};

/* Appends its bytes, without the white space before them and with each `!!` made a `!`. */
enum cog_listing_fault cog_read_chunk(struct cog_source_files *files, struct cog_source_pointer pointer,
                                      struct buffer *bytes);

/* `decoder` converts to WCHAR_T. Free the chunk with ARRAY_FREE, also after a fault. */
enum cog_listing_fault cog_decode_chunk(iconv_t decoder, const struct buffer *bytes, struct cog_chunk *chunk);

/* Makes the text of a listing. */
enum cog_listing_fault cog_spell_chunk(const struct cog_chunk *chunk, char **text);
