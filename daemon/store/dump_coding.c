#include "daemon/store/dump_coding.h"

/* Beside the bits of the notes: the counts of what is left out follow them. */
enum {
    HAS_LEFT_OUT = 1 << 30
};

/* Earlier releases read only the low 32 bits of a number, and so pass over what lies above. */
#define HAS_LOCKS (1ULL << 32) /* with the notes */

/* Above a priority. */
enum {
    KIND_MASK = 0xF,
    IS_LOCK = 1 << 4,
    HAS_TIMEOUT = 1 << 5,
    IS_DEADLOCKED = 1 << 6,
    IS_ID_INFERRED = 1 << 7,
    HOLDER_SHIFT = 8,
};

static uint64_t pack_wait(const struct dumped_process *process)
{
    return process->wait.kind | (process->wait.is_lock ? IS_LOCK : 0) | (process->wait.has_timeout ? HAS_TIMEOUT : 0) |
           (process->is_deadlocked ? IS_DEADLOCKED : 0) | (process->is_id_inferred ? IS_ID_INFERRED : 0) |
           process->holder << HOLDER_SHIFT;
}

static void unpack_wait(struct dumped_process *process, uint32_t bits)
{
    process->wait = (struct cog_wait){bits & KIND_MASK, bits & IS_LOCK, bits & HAS_TIMEOUT};
    process->is_deadlocked = bits & IS_DEADLOCKED;
    process->is_id_inferred = bits & IS_ID_INFERRED;
    process->holder = bits >> HOLDER_SHIFT;
}

/* Each name is spelled out where it first occurs, so a stack that is new changes little of what follows it. */
struct writer {
    const struct dump *dump;
    struct buffer *bytes;
    uint32_t *places; /* by index in the dump's names: its number from 1 in the order written, or 0 if not yet */
    uint32_t name_count;
};

static void write_name(struct writer *writer, uint32_t name)
{
    put_varint(writer->bytes, writer->places[name]);
    if (writer->places[name])
        return;
    const char *text = writer->dump->names.texts.items[name];
    buffer_append(writer->bytes, text, strlen(text) + 1);
    writer->places[name] = ++writer->name_count;
}

void dump_write(const struct dump *dump, struct buffer *bytes)
{
    AUTO_FREE uint32_t *places = xcalloc(dump->names.texts.count + 1, sizeof *places);
    struct writer writer = {dump, bytes, places, 0};
    bool has_left_out = dump->left_out.alive || dump->left_out.maybe_alive;
    put_varint(bytes, dump->notes | (has_left_out ? HAS_LEFT_OUT : 0) | (dump->has_locks ? HAS_LOCKS : 0));
    if (has_left_out) {
        put_varint(bytes, dump->left_out.alive);
        put_varint(bytes, dump->left_out.maybe_alive);
    }
    /* Backwards, so that the running Process, which changes most, comes last. */
    for (size_t i = dump->processes.count; i-- > 0;) {
        const struct dumped_process *process = &dump->processes.items[i];
        write_name(&writer, process->name);
        put_varint(bytes, process->hash | (uint64_t)(process->id ^ process->hash) << 32);
        put_varint(bytes, process->priority | pack_wait(process) << 32);
        put_varint(bytes, process->state);
        put_varint(bytes, process->native_count);
        put_varint(bytes, process->smalltalk_count);
        for (uint32_t frame = 0; frame < process->native_count + process->smalltalk_count; frame++)
            write_name(&writer, dump->frames.items[process->first_frame + frame]);
    }
}

static uint32_t read_name(struct byte_reader *bytes, struct dump *dump)
{
    uint64_t place = take_varint(bytes);
    if (place) {
        bytes->failed |= place > dump->names.texts.count;
        return place - 1;
    }
    const char *text = (const char *)take_bytes(bytes, strnlen((const char *)bytes->next, bytes->left) + 1).next;
    return bytes->failed ? 0 : text_table_index(&dump->names, text);
}

bool dump_read(struct byte_reader *bytes, struct dump *dump)
{
    uint64_t notes = take_varint(bytes);
    dump->notes = notes & ~HAS_LEFT_OUT;
    dump->has_locks = notes & HAS_LOCKS;
    if (notes & HAS_LEFT_OUT) {
        dump->left_out.alive = take_varint(bytes);
        dump->left_out.maybe_alive = take_varint(bytes);
    }
    while (bytes->left && !bytes->failed) {
        struct dumped_process process = {.name = read_name(bytes, dump), .first_frame = dump->frames.count};
        uint64_t hash = take_varint(bytes), priority = take_varint(bytes);
        process.hash = hash;
        process.id = hash ^ hash >> 32;
        process.priority = priority;
        unpack_wait(&process, priority >> 32);
        uint64_t state = take_varint(bytes);
        bytes->failed |= state >= COG_STATE_COUNT;
        process.state = bytes->failed ? COG_SUSPENDED : state;
        process.native_count = take_varint(bytes);
        process.smalltalk_count = take_varint(bytes);
        for (uint64_t i = 0; i < (uint64_t)process.native_count + process.smalltalk_count && !bytes->failed; i++)
            ARRAY_PUSH(&dump->frames, read_name(bytes, dump));
        ARRAY_PUSH(&dump->processes, process);
    }
    for (size_t low = 0, high = dump->processes.count; low + 1 < high; low++, high--) {
        struct dumped_process moved = dump->processes.items[low];
        dump->processes.items[low] = dump->processes.items[high - 1];
        dump->processes.items[high - 1] = moved;
    }
    ARRAY_FOREACH (process, &dump->processes)
        bytes->failed |= process->holder > dump->processes.count;
    return !bytes->failed;
}
