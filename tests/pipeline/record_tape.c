/* Samples a VM with the real engine until it exits. Writes the tape, and the profile that the engine made of it.
 * Usage: record-tape PID TAPE FOLDED */
#include "tests/pipeline/tape.h"

#include "daemon/discover/examine.h"
#include "daemon/engine/engine.h"
#include "daemon/record/gatherer.h"
#include "daemon/sample/sampler.h"
#include "daemon/symbolize/ring_record.h"
#include "profile/format.h"

#include <err.h>
#include <pthread.h>
#include <semaphore.h>

static uint32_t pid;
static struct sampler_handlers engine_handlers;
static struct gatherer *gatherer;
static sem_t vm_ended;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static FILE *tape;
static ARRAY(struct mapping) mappings;
static bool has_trampolines;

static void write_entry(enum entry_kind kind, const void *bytes, size_t size)
{
    flockfile(tape);
    fwrite(&(struct tape_entry){kind, size}, sizeof(struct tape_entry), 1, tape);
    fwrite(bytes, 1, size, tape);
    fwrite(&(u64){0}, 1, tape_padded(size) - size, tape);
    funlockfile(tape);
}

static void write_name(enum entry_kind kind, u64 address, bool is_primitive_return, const char *text)
{
    struct tape_name name = {address, is_primitive_return, ""};
    snprintf(name.text, sizeof name.text, "%s", text ? text : "");
    write_entry(kind, &name, sizeof name);
}

/* The unwinder needs only addresses. The rest of a C stack could hold text or machine code of the VM. */
static void keep_only_addresses(u8 *stack, size_t size)
{
    for (u64 word; size >= sizeof word; size -= sizeof word, stack += sizeof word) {
        memcpy(&word, stack, sizeof word);
        if (word >> 47)
            memset(stack, 0, sizeof word);
    }
}

static void on_record(void *context, const void *bytes, size_t size)
{
    AUTO_FREE u8 *copy = xmemdup(bytes, size);
    struct ring_record record;
    if (ring_record_parse(&record, copy, size)) {
        if (record.native)
            keep_only_addresses((u8 *)record.inner_stack, record.native->inner_size + record.native->outer_size);
        write_entry(ENTRY_RECORD, copy, size);
    }
    engine_handlers.on_record(context, bytes, size);
}

REPLACE(sampler_new);
int fake_sampler_new(struct sampler **sampler, const struct sampler_handlers *handlers, struct error *error)
{
    struct sampler_handlers own = engine_handlers = *handlers;
    own.on_record = on_record;
    return real_sampler_new(sampler, &own, error);
}

REPLACE(sampler_name_kernel_address);
void fake_sampler_name_kernel_address(void *sampler, u64 address, char *name, size_t name_size)
{
    real_sampler_name_kernel_address(sampler, address, name, name_size);
    write_name(ENTRY_KERNEL_NAME, address, false, name);
}

/* No other process is a VM to this program. */
REPLACE(examine_task);
int fake_examine_task(struct catalog *catalog, const struct task *task, struct task_findings *findings)
{
    int status = task->pid == pid ? real_examine_task(catalog, task, findings) : 0;
    pthread_mutex_lock(&lock);
    if (findings->space && findings->space->mappings.count > mappings.count) {
        mappings.count = 0;
        ARRAY_FOREACH (mapping, &findings->space->mappings) {
            ARRAY_PUSH(&mappings, *mapping);
            if (mapping->binary)
                binary_hold(mapping->binary);
        }
    }
    pthread_mutex_unlock(&lock);
    return status;
}

REPLACE(cog_image_read);
void fake_cog_image_read(struct cog_image *image, const struct cog_vm *vm)
{
    real_cog_image_read(image, vm);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; !has_trampolines && i < image->trampolines.count; i++) {
        const struct cog_trampoline *each = &image->trampolines.items[i];
        write_name(ENTRY_TRAMPOLINE, each->address, each->is_primitive_return, each->frame_name);
    }
    has_trampolines |= image->trampolines.count > 0;
    pthread_mutex_unlock(&lock);
}

static void write_mapping(const struct mapping *mapping)
{
    const struct binary *binary = mapping->binary;
    struct tape_mapping entry = {mapping->start, mapping->end, mapping->bias, binary && binary->vm_facts, ""};
    snprintf(entry.file, sizeof entry.file, "%s", binary ? basename(binary->path) : "");
    write_entry(ENTRY_MAPPING, &entry, sizeof entry);
    for (size_t i = 0; binary && i < binary->functions.count; i++) {
        const struct native_function *function = binary->functions.items[i];
        struct function_reply reply = {function->start, function->end, function->entry, function->row_count, "", {{0}}};
        snprintf(reply.name, sizeof reply.name, "%s", function->name);
        memcpy(reply.rows, function->rows, function->row_count * sizeof *reply.rows);
        write_entry(ENTRY_FUNCTION, &reply,
                    offsetof(struct function_reply, rows) + reply.row_count * sizeof *reply.rows);
    }
}

static bool wants(struct sink *sink __attribute__((unused)), const struct vm_info *vm)
{
    return vm->pid == pid;
}

static void on_vm(struct sink *sink __attribute__((unused)), const struct vm_info *vm)
{
    if (vm->ended_ns)
        sem_post(&vm_ended);
}

static void on_sample(struct sink *sink __attribute__((unused)), const struct sample *sample)
{
    gatherer_add(gatherer, sample);
}

int main(int argc, char **argv)
{
    struct engine *engine;
    struct error error;
    FILE *folded;
    if (argc != 4 || !(tape = fopen(argv[2], "we")) || !(folded = fopen(argv[3], "we")))
        errx(2, "usage: record-tape PID TAPE FOLDED");
    pid = strtoul(argv[1], NULL, 10);
    sem_init(&vm_ended, 0, 0);
    gatherer = gatherer_new(PROFILE_CPU, TAPE_RATE_HZ, false);
    if (engine_new(&engine, &(struct engine_options){0}, accounts_new(), NULL, &error) < 0 ||
        engine_start(engine, &error) < 0)
        errx(1, "%s", error.message);

    struct sink sink = {.rate_hz = TAPE_RATE_HZ, .wants = wants, .on_vm = on_vm, .on_sample = on_sample};
    engine_add_sink(engine, &sink);
    sem_wait(&vm_ended);
    engine_remove_sink(engine, &sink);
    engine_free(engine);

    ARRAY_FOREACH (mapping, &mappings)
        write_mapping(mapping);
    struct format_options options = {.by = {.keys = {GROUP_PROCESS}, .count = 1}};
    if (format_write(format_by_name("raw", NULL), gatherer_finish(gatherer), &options, folded, &error) < 0 ||
        fclose(tape) != 0)
        err(1, "cannot write");
    return 0;
}
