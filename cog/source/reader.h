/* Finds a method's text in its image's files, and matches it with the bytecodes. The files are untrusted, so the daemon
 * runs this only in a parser. */
#pragma once

#include "cog/source/listing.h"

#include <sys/types.h>

enum cog_source_file {
    COG_SOURCES_FILE,
    COG_CHANGES_FILE,
    COG_SOURCE_FILE_COUNT,
};

struct cog_source_files {
    /* As pread(), but it fails with a negative errno: -ENOENT if there is no such file, -EACCES if it is denied,
     * -ESPIPE if it is not a regular file, and -ENOTSUP if there is only Squeak's compressed form of it. */
    ssize_t (*read)(struct cog_source_files *files, enum cog_source_file file, void *to, size_t size, u64 offset);
};

struct cog_source_reader;

/* `dialect` is a name from cog/dialects.c. This loads iconv's tables, so call it before a sandbox closes. */
struct cog_source_reader *cog_source_reader_new(const char *dialect, struct cog_source_files *files);
void cog_source_reader_free(struct cog_source_reader *reader);

struct cog_listing cog_source_list(struct cog_source_reader *reader, const struct cog_code *code);

/* COG_LISTED if the method points into a file. This reads only its trailer, so the daemon itself may call it. */
enum cog_listing_fault cog_source_check_pointer(const char *dialect, const struct cog_code *code);
