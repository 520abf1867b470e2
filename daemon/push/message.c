#include "daemon/push/message.h"

#include "daemon/push/label_set.h"
#include "util/gzip.h"
#include "util/quote.h"

#include <gnutls/crypto.h>
#include <inttypes.h>

enum {
    /* The server allows 30 labels, including the samples' own (3 at most) and the 5 that it adds for the profile's
     * type. */
    MAX_LABELS = 22,
};

/* "Shop" for /srv/Shop.image */
static char *service_of(const char *image)
{
    const char *name = basename(image), *ending = strrchr(name, '.');
    size_t length = ending && strcmp(ending, ".image") == 0 ? (size_t)(ending - name) : strlen(name);
    return length ? xasprintf("%.*s", (int)length, name) : xstrdup("smalltalk");
}

static void write_labels(FILE *out, const struct history_vm *vm, const char *host)
{
    AUTO_LABEL_SET struct label_set labels = {0};
    AUTO_FREE char *service = service_of(vm->info.image);
    label_set_add(&labels, "__name__", "process_cpu");
    label_set_add(&labels, "host", host);
    label_set_add(&labels, "image", vm->info.image);
    label_set_add(&labels, "container", vm->info.container);
    label_set_add(&labels, "user", vm->info.user);
    label_set_add_chosen(&labels, vm->daemon_labels, vm->info.labels, "host image container user vm thread process",
                         MAX_LABELS - 1);
    label_set_add(&labels, "service_name", service);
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
