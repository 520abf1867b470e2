#include "daemon/store/dump_coding.h"

/* Beside the bits of the notes: the counts of what is left out follow them. */
enum {
    HAS_LEFT_OUT = 1 << 30
};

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
    put_varint(bytes, dump->notes | (has_left_out ? HAS_LEFT_OUT : 0));
    if (has_left_out) {
        put_varint(bytes, dump->left_out.alive);
        put_varint(bytes, dump->left_out.maybe_alive);
    }
    /* Backwards, so that the running Process, which changes most, comes last. */
    for (size_t i = dump->processes.count; i-- > 0;) {
        const struct dumped_process *process = &dump->processes.items[i];
        write_name(&writer, process->name);
        put_varint(bytes, process->id);
        put_varint(bytes, process->priority);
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
    if (notes & HAS_LEFT_OUT) {
        dump->left_out.alive = take_varint(bytes);
        dump->left_out.maybe_alive = take_varint(bytes);
    }
    while (bytes->left && !bytes->failed) {
        struct dumped_process process = {.name = read_name(bytes, dump), .first_frame = dump->frames.count};
        process.id = take_varint(bytes);
        process.priority = take_varint(bytes);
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
    return !bytes->failed;
}
