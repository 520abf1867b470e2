#include "tests/pipeline/player.h"

#include "daemon/discover/code_feed.h"
#include "daemon/discover/examine.h"
#include "daemon/sample/kernel_check.h"
#include "daemon/sample/sampler.h"
#include "daemon/sample/timers.h"
#include "tests/pipeline/tape.h"
#include "util/clock.h"

#include <err.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <zlib.h>

#define UNUSED __attribute__((unused))

struct played_file {
    struct mapping mapping;
    size_t first_entry; /* of its functions */
};

static struct buffer tape;
static ARRAY(struct tape_entry *) entries;
static ARRAY(struct played_file) files;
static ARRAY(pthread_t) parsers;

static struct sampler_handlers handlers;
static struct vm_slot slot;
static int ring_fd, quiet_fd;
static _Atomic size_t batch_size;
static size_t next_entry;
static sem_t played;

static struct binary *binary_for(const struct tape_mapping *mapping)
{
    AUTO_FREE struct elf_facts *facts = xcalloc(1, sizeof *facts);
    if (mapping->is_vm) {
        /* The walks are done, so a VM need only seem to have every symbol. */
        for (size_t i = 0; i < cog_source_count; i++)
            facts->build.sources[i] = (struct cog_symbol){sizeof(u64), sizeof(u64)};
        facts->build.landmarks[COG_INTERPRET] = facts->build.landmarks[COG_PLUGIN_PROXY] = facts->build.sources[0];
    }
    cog_build_settle(&facts->build);
    if (!mapping->file[0])
        return NULL;
    facts->has_dwarf = true;
    struct parser_files stand_in = {.fd = eventfd(0, EFD_CLOEXEC), .debug_fd = -1, .shared_fd = -1};
    return binary_new(NULL, NULL, stand_in, mapping->file, facts);
}

void player_open(const char *path)
{
    gzFile file = gzopen(path, "rb");
    char block[4096];
    for (int size; file && (size = gzread(file, block, sizeof block)) > 0;)
        buffer_append(&tape, block, size);
    if (!file || gzclose(file) != Z_OK)
        errx(1, "%s is missing or damaged", path);

    for (size_t at = 0; at < tape.size;) {
        struct tape_entry *entry = (void *)(tape.data + at);
        at += sizeof *entry + tape_padded(entry->size);
        ARRAY_PUSH(&entries, entry);
        const struct tape_mapping *mapping = (const void *)entry->bytes;
        if (entry->kind == ENTRY_MAPPING)
            ARRAY_PUSH(&files, (struct played_file){{mapping->start, mapping->end, mapping->bias, binary_for(mapping)},
                                                    entries.count});
    }
    ring_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    quiet_fd = eventfd(0, EFD_CLOEXEC);
    sem_init(&played, 0, 0);
    next_entry = 0;
}

void player_close(void)
{
    ARRAY_FOREACH (parser, &parsers)
        pthread_join(*parser, NULL);
    ARRAY_FOREACH (file, &files)
        binary_release(file->mapping.binary);
    ARRAY_FREE(&parsers);
    ARRAY_FREE(&files);
    ARRAY_FREE(&entries);
    buffer_free(&tape);
    close(ring_fd);
    close(quiet_fd);
}

void player_play(size_t batch)
{
    batch_size = batch;
    eventfd_write(ring_fd, 1);
    sem_wait(&played);
}

REPLACE(sampler_drain);
void fake_sampler_drain(struct sampler *sampler UNUSED)
{
    for (size_t left = batch_size; left > 0 && next_entry < entries.count; next_entry++) {
        struct tape_entry *entry = entries.items[next_entry];
        if (entry->kind != ENTRY_RECORD)
            continue;
        struct record_header *header = (void *)entry->bytes;
        header->serial = slot.serial;
        header->slot = 0;
        header->time_ns = monotonic_ns();
        handlers.on_record(handlers.context, entry->bytes, entry->size);
        left--;
    }
    eventfd_t count;
    if (next_entry == entries.count && eventfd_read(ring_fd, &count) == 0) {
        batch_size = 0;
        sem_post(&played);
    }
}

REPLACE(examine_task);
int fake_examine_task(struct catalog *catalog UNUSED, const struct task *task, struct task_findings *findings)
{
    if (task->pid != (uint32_t)getpid())
        return 0;
    findings->space = xmemdup(&(struct address_space){.taken_ns = monotonic_ns()}, sizeof *findings->space);
    ARRAY_FOREACH (file, &files) {
        ARRAY_PUSH(&findings->space->mappings, file->mapping);
        if (file->mapping.binary)
            binary_hold(file->mapping.binary);
    }
    return 0;
}

REPLACE(cog_image_read);
void fake_cog_image_read(struct cog_image *image, const struct cog_vm *vm UNUSED)
{
    *image = (struct cog_image){.is_loaded = true, .is_settled = true, .dialect.name = "", .path = "/tape.image"};
    ARRAY_FOREACH (entry, &entries) {
        const struct tape_name *name = (const void *)(*entry)->bytes;
        if ((*entry)->kind == ENTRY_TRAMPOLINE)
            ARRAY_PUSH(&image->trampolines,
                       (struct cog_trampoline){name->address, image->trampolines.count + 1,
                                               name->text[0] ? xstrdup(name->text) : NULL, name->is_primitive_return});
    }
}

REPLACE(sampler_name_kernel_address);
void fake_sampler_name_kernel_address(void *sampler UNUSED, u64 address, char *name, size_t name_size)
{
    ARRAY_FOREACH (entry, &entries) {
        const struct tape_name *known = (const void *)(*entry)->bytes;
        if ((*entry)->kind == ENTRY_KERNEL_NAME && known->address == address)
            snprintf(name, name_size, "%s", known->text);
    }
}

struct played_parser {
    int socket;
    size_t first_entry;
};

static void *answer_from_tape(void *context)
{
    AUTO_FREE struct played_parser *parser = context;
    AUTO_CLOSE int socket = parser->socket;
    for (struct parser_request request; read(socket, &request, sizeof request) == sizeof request;) {
        for (size_t i = parser->first_entry; i < entries.count && entries.items[i]->kind == ENTRY_FUNCTION; i++) {
            u64 range[2];
            memcpy(range, entries.items[i]->bytes, sizeof range);
            if (request.address >= range[0] && request.address < range[1])
                send(socket, entries.items[i]->bytes, entries.items[i]->size, MSG_NOSIGNAL);
        }
    }
    return NULL;
}

REPLACE(spawner_start_parser);
int fake_spawner_start_parser(struct spawner *spawner UNUSED, struct parser_files given)
{
    const struct played_file *file = files.items;
    while (!file->mapping.binary || file->mapping.binary->fd != given.fd)
        file++;
    int ends[2];
    pthread_t thread;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0 ||
        pthread_create(&thread, NULL, answer_from_tape,
                       xmemdup(&(struct played_parser){ends[1], file->first_entry}, sizeof(struct played_parser))))
        errx(1, "cannot start a parser");
    ARRAY_PUSH(&parsers, thread);
    return ends[0];
}

REPLACE(sampler_new);
int fake_sampler_new(struct sampler **sampler, const struct sampler_handlers *given, struct error *error UNUSED)
{
    handlers = *given;
    *sampler = NULL;
    return 0;
}

REPLACE(sampler_add_vm);
struct vm_slot *fake_sampler_add_vm(struct sampler *sampler UNUSED, u32 pid, u32 payer UNUSED,
                                    const struct cog_target *target UNUSED, u32 fp_table UNUSED)
{
    slot = (struct vm_slot){.serial = 1, .has_started = true, .smalltalk_tid = pid};
    return &slot;
}

/* The rest has nothing to do. */
#define IDLE(type, name, parameters, result)                                                                           \
    REPLACE(name);                                                                                                     \
    type fake_##name parameters                                                                                        \
    {                                                                                                                  \
        return (type)(result);                                                                                         \
    }
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */
/* clang-format off */
IDLE(int, kernel_check, (bool allow_unsafe_kernel, struct error *error), 0)
IDLE(int, code_feed_new, (struct code_feed **feed, struct error *error), 0)
IDLE(int, code_feed_fd, (const struct code_feed *feed), quiet_fd)
IDLE(bool, code_feed_read, (struct code_feed *feed, void (*handle)(void *, const struct code_event *), void *context), true)
IDLE(int, sampler_fd, (const struct sampler *sampler), ring_fd)
IDLE(u32, sampler_slot_index, (const struct sampler *sampler, const struct vm_slot *vm), 0)
IDLE(bool, sampler_knows_pid, (struct sampler *sampler, u32 pid), true)
IDLE(int, sampler_timer_program, (const struct sampler *sampler), -1)
IDLE(int, sampler_trace_switches, (struct sampler *sampler, bool is_wanted), 0)
IDLE(void, sampler_forget_pid, (struct sampler *sampler, u32 pid), 0)
IDLE(void, sampler_free_slot, (struct sampler *sampler, struct vm_slot *vm), 0)
IDLE(void, sampler_always_ring_for, (struct sampler *sampler, struct executable_key executable), 0)
IDLE(void, sampler_set_fp_table, (struct sampler *sampler, u32 table, const struct cog_build *build), 0)
IDLE(int, timers_open, (struct timers *timers, const struct task *task, int program_fd, uint64_t period_ns), 0)
/* clang-format on */
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
