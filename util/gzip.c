#include "util/gzip.h"

#include "util/memory.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = 15 + 16,
    MEMORY_LEVEL = 8,
    BLOCK_SIZE = 16384,
};

struct compressor {
    FILE *out;
    z_stream stream;
};

static void compress_bytes(struct compressor *compressor, const char *bytes, size_t size, int flush)
{
    z_stream *stream = &compressor->stream;
    stream->next_in = (const Bytef *)bytes;
    stream->avail_in = size;
    do {
        Bytef block[BLOCK_SIZE];
        stream->next_out = block;
        stream->avail_out = sizeof block;
        deflate(stream, flush);
        fwrite(block, 1, sizeof block - stream->avail_out, compressor->out);
    } while (stream->avail_out == 0);
}

static ssize_t on_write(void *context, const char *bytes, size_t size)
{
    struct compressor *compressor = context;
    for (size_t done = 0; done < size; done += INT_MAX)
        compress_bytes(compressor, bytes + done, size - done < INT_MAX ? size - done : INT_MAX, Z_NO_FLUSH);
    return ferror(compressor->out) ? 0 : (ssize_t)size;
}

static int on_close(void *context)
{
    struct compressor *compressor = context;
    compress_bytes(compressor, NULL, 0, Z_FINISH);
    deflateEnd(&compressor->stream);
    free(compressor);
    return 0;
}

/* Ends the program when memory is out, as every other allocation does. */
static voidpf allocate(voidpf context __attribute__((unused)), uInt count, uInt size)
{
    return xcalloc(count, size);
}

FILE *gzip_open(FILE *out)
{
    struct compressor *compressor = xcalloc(1, sizeof *compressor);
    *compressor = (struct compressor){.out = out, .stream.zalloc = allocate};
    deflateInit2(&compressor->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
    FILE *file = fopencookie(compressor, "w", (cookie_io_functions_t){.write = on_write, .close = on_close});
    if (!file)
        abort();
    return file;
}

bool gzip_has_magic(const void *bytes, size_t size)
{
    return size >= 2 && memcmp(bytes, "\x1f\x8b", 2) == 0;
}

int gzip_expand(struct buffer *out, const void *bytes, size_t size, size_t limit, struct gzip_progress *progress)
{
    *progress = (struct gzip_progress){0};
    if (size > UINT_MAX)
        return -EFBIG;
    z_stream stream = {.next_in = bytes, .avail_in = size, .zalloc = allocate};
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (status == Z_OK && progress->produced <= limit) {
        Bytef block[BLOCK_SIZE];
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = inflate(&stream, Z_NO_FLUSH);
        progress->produced += sizeof block - stream.avail_out;
        if (out)
            buffer_append(out, block, sizeof block - stream.avail_out);
        /* Tapes and some archivers pad a file with zeros. */
        for (; status == Z_STREAM_END && stream.avail_in > 0 && *stream.next_in == 0; stream.avail_in--)
            stream.next_in++;
        if (status == Z_STREAM_END && stream.avail_in > 0)
            status = inflateReset(&stream);
    }
    progress->consumed = size - stream.avail_in;
    inflateEnd(&stream);
    if (progress->produced > limit)
        return -EFBIG;
    return status == Z_STREAM_END ? 0 : status == Z_BUF_ERROR ? -ENODATA : -EBADMSG;
}
