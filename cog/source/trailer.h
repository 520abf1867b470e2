/* Where a method says that its text is. Each dialect spells that in its own way, in the bytes after the bytecodes. */
#pragma once

#include "cog/source/reader.h"

enum cog_source_dialect {
    COG_SOURCE_OF_UNKNOWN,
    COG_SOURCE_OF_CUIS,
    COG_SOURCE_OF_PHARO,
    COG_SOURCE_OF_SQUEAK,
};

struct cog_source_pointer {
    enum cog_source_file file;
    u64 offset;
};

enum cog_source_dialect cog_source_dialect_named(const char *name);

enum cog_listing_fault cog_read_trailer(enum cog_source_dialect dialect, const struct cog_part *method,
                                        struct cog_source_pointer *pointer);
