#include "cog/source/reader.h"

#include "cog/source/lines.h"
#include "cog/source/matcher.h"

#include <stdio.h>

enum {
    FIRST_CUIS_UPDATE_IN_UTF8 = 5905
};

enum encoding {
    UTF_8,
    LATIN_9,
    ENCODING_COUNT,
};

struct cog_source_reader {
    enum cog_source_dialect dialect;
    struct cog_source_files *files;
    iconv_t decoders[ENCODING_COUNT];
};

struct cog_source_reader *cog_source_reader_new(const char *dialect, struct cog_source_files *files)
{
    struct cog_source_reader reader = {
        .dialect = cog_source_dialect_named(dialect),
        .files = files,
        .decoders = {[UTF_8] = iconv_open("WCHAR_T", "UTF-8"), [LATIN_9] = iconv_open("WCHAR_T", "ISO-8859-15")},
    };
    return xmemdup(&reader, sizeof reader);
}

void cog_source_reader_free(struct cog_source_reader *reader)
{
    for (int i = 0; reader && i < ENCODING_COUNT; i++) {
        if (reader->decoders[i] != (iconv_t)-1)
            iconv_close(reader->decoders[i]);
    }
    free(reader);
}

/* Cuis begins each file by saying which of its updates made it. */
static enum encoding encoding_of(const struct cog_source_reader *reader, enum cog_source_file file)
{
    if (reader->dialect != COG_SOURCE_OF_CUIS)
        return UTF_8;
    char heading[128] = {0};
    unsigned update = 0;
    if (reader->files->read(reader->files, file, heading, sizeof heading - 1, 0) > 0)
        sscanf(heading, "'From Cuis%*[^#!]#%9u", &update);
    return update >= FIRST_CUIS_UPDATE_IN_UTF8 ? UTF_8 : LATIN_9;
}

static enum cog_listing_fault read_text(const struct cog_source_reader *reader, const struct cog_code *code,
                                        struct cog_chunk *chunk)
{
    AUTO_BUFFER struct buffer bytes = {0};
    struct cog_source_pointer pointer;
    enum cog_listing_fault fault = cog_read_trailer(reader->dialect, code->parts, &pointer);
    fault = fault ?: cog_read_chunk(reader->files, pointer, &bytes);
    return fault ?: cog_decode_chunk(reader->decoders[encoding_of(reader, pointer.file)], &bytes, chunk);
}

static enum cog_listing_fault list(enum cog_source_dialect dialect, const struct cog_chunk *chunk,
                                   const struct cog_code *code, struct cog_listing *listing)
{
    struct cog_syntax syntax = {0};
    struct cog_outline outline = {0};
    enum cog_listing_fault fault = cog_parse_method(chunk, code->selector, &syntax);
    fault = fault ?: cog_outline_make(code, &outline);
    fault = fault ?: cog_match(dialect, &syntax, code->selector, &outline, listing);
    if (!fault)
        cog_spread_lines(&outline, listing);
    cog_outline_clear(&outline);
    cog_syntax_clear(&syntax);
    return fault;
}

struct cog_listing cog_source_list(struct cog_source_reader *reader, const struct cog_code *code)
{
    struct cog_listing listing = {0};
    struct cog_chunk chunk = {0};
    enum cog_listing_fault fault = read_text(reader, code, &chunk);
    fault = fault ?: list(reader->dialect, &chunk, code, &listing);
    fault = fault ?: cog_spell_chunk(&chunk, &listing.text);
    ARRAY_FREE(&chunk);
    if (fault)
        cog_listing_clear(&listing);
    listing.fault = fault;
    return listing;
}

enum cog_listing_fault cog_source_check_pointer(const char *dialect, const struct cog_code *code)
{
    return cog_read_trailer(cog_source_dialect_named(dialect), code->parts, &(struct cog_source_pointer){0});
}
