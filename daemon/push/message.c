#include "daemon/push/message.h"

#include "daemon/push/series.h"
#include "util/gzip.h"
#include "util/quote.h"

#include <gnutls/crypto.h>
#include <inttypes.h>

static void write_labels(FILE *out, const struct history_vm *vm, const char *host)
{
    AUTO_LABEL_SET struct label_set labels = {0};
    series_add_labels(&labels, &vm->info, vm->daemon_labels, host, SERIES_MAX_PUSHED_LABELS);
    label_set_add(&labels, "__name__", "process_cpu");
    ARRAY_FOREACH (label, &labels.all) {
        fprintf(out, "%s{\"name\":\"%s\",\"value\":", label == labels.all.items ? "" : ",", label->name);
        quote_write_json(out, label->value);
        fputc('}', out);
    }
}

/* The server requires a UUID. This is one of version 8, which leaves the meaning of the bits to its maker. */
static void write_id(FILE *out, const char *host, const struct cursor *cursor)
{
    AUTO_FREE char *name =
        xasprintf("%s %s %" PRIu64 " %" PRIu64, host, cursor->vm_id, cursor->from_ns, cursor->stacks_done);
    unsigned char hash[32] = {0};
    gnutls_hash_fast(GNUTLS_DIG_SHA256, name, strlen(name), hash);
    hash[6] = 0x80 | (hash[6] & 0x0f);
    hash[8] = 0x80 | (hash[8] & 0x3f);
    for (int i = 0; i < 16; i++)
        fprintf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", hash[i]);
}

static FILE *open_memory(char **bytes, size_t *size)
{
    FILE *out = open_memstream(bytes, size);
    if (!out)
        abort();
    return out;
}

static void write_profile(FILE *out, const struct buffer *pprof)
{
    AUTO_FREE char *bytes = NULL;
    size_t size;
    FILE *memory = open_memory(&bytes, &size), *compressor = gzip_open(memory);
    fwrite(pprof->data, 1, pprof->size, compressor);
    fclose(compressor);
    fclose(memory);
    gnutls_datum_t text;
    if (gnutls_base64_encode2(&(gnutls_datum_t){(unsigned char *)bytes, size}, &text) < 0)
        abort();
    fwrite(text.data, 1, text.size, out);
    gnutls_free(text.data);
}

char *message_make(const struct history_vm *vm, const char *host, const struct cursor *cursor,
                   const struct buffer *pprof)
{
    char *body;
    size_t size;
    FILE *out = open_memory(&body, &size);
    fputs("{\"series\":[{\"labels\":[", out);
    write_labels(out, vm, host);
    fputs("],\"samples\":[{\"ID\":\"", out);
    write_id(out, host, cursor);
    fputs("\",\"rawProfile\":\"", out);
    write_profile(out, pprof);
    fputs("\"}]}]}", out);
    fclose(out);
    return body;
}
