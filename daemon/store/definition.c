/* A definition is its type, a mask of the fields that are present, and those fields. A reader stops after the fields
 * that it knows, so later ones can be added at the end. */
#include "daemon/store/definition.h"

static void write_fields(struct buffer *definition, enum definition_type type, const char *const *texts,
                         size_t text_count, const uint64_t *numbers, size_t number_count)
{
    uint64_t present = 0;
    for (size_t i = 0; i < text_count; i++)
        present |= (uint64_t)(texts[i] != NULL) << i;
    for (size_t i = 0; i < number_count; i++)
        present |= (uint64_t)(numbers[i] != 0) << (text_count + i);

    definition->size = 0;
    put_byte(definition, type);
    put_varint(definition, present);
    for (size_t i = 0; i < text_count; i++) {
        if (texts[i])
            buffer_append(definition, texts[i], strlen(texts[i]) + 1);
    }
    for (size_t i = 0; i < number_count; i++) {
        if (numbers[i])
            put_varint(definition, numbers[i]);
    }
}

void definition_write_frame(struct buffer *definition, const struct profile_frame *frame)
{
    const char *texts[] = {frame->name, frame->library, frame->file, frame->receiver_class};
    uint64_t numbers[] = {frame->kind, frame->bytecode_pc, frame->address, frame->line, frame->inlined};
    write_fields(definition, DEFINITION_FRAME, texts, COUNT_OF(texts), numbers, COUNT_OF(numbers));
}

void definition_write_track(struct buffer *definition, const struct profile_track *track)
{
    const char *texts[] = {track->vm_id, track->image, track->thread_name, track->process_name};
    uint64_t numbers[] = {track->pid, track->tid, track->priority, track->process_id};
    write_fields(definition, DEFINITION_TRACK, texts, COUNT_OF(texts), numbers, COUNT_OF(numbers));
}

void definition_write_class(struct buffer *definition, const char *name)
{
    write_fields(definition, DEFINITION_CLASS, &name, 1, NULL, 0);
}

struct fields {
    struct byte_reader *bytes;
    uint64_t present;
};

static bool next_is_present(struct fields *fields)
{
    bool is_present = fields->present & 1;
    fields->present >>= 1;
    return is_present;
}

static const char *next_text(struct fields *fields)
{
    if (!next_is_present(fields))
        return NULL;
    size_t length = strnlen((const char *)fields->bytes->next, fields->bytes->left);
    return (const char *)take_bytes(fields->bytes, length + 1).next;
}

static uint64_t next_number(struct fields *fields)
{
    return next_is_present(fields) ? take_varint(fields->bytes) : 0;
}

bool definition_read_frame(struct byte_reader *definition, struct profile_frame *frame)
{
    struct fields fields = {definition, take_varint(definition)};
    frame->name = next_text(&fields);
    frame->library = next_text(&fields);
    frame->file = next_text(&fields);
    frame->receiver_class = next_text(&fields);
    uint64_t kind = next_number(&fields);
    frame->kind = kind < FRAME_KIND_COUNT ? kind : FRAME_VM;
    frame->bytecode_pc = next_number(&fields);
    frame->address = next_number(&fields);
    frame->line = next_number(&fields);
    frame->inlined = next_number(&fields);
    return !definition->failed && frame->name;
}

bool definition_read_track(struct byte_reader *definition, struct profile_track *track)
{
    struct fields fields = {definition, take_varint(definition)};
    track->vm_id = next_text(&fields);
    track->image = next_text(&fields);
    track->thread_name = next_text(&fields);
    track->process_name = next_text(&fields);
    track->pid = next_number(&fields);
    track->tid = next_number(&fields);
    track->priority = next_number(&fields);
    track->process_id = next_number(&fields);
    return !definition->failed;
}

bool definition_read_class(struct byte_reader *definition, const char **name)
{
    struct fields fields = {definition, take_varint(definition)};
    *name = next_text(&fields);
    return !definition->failed && *name;
}
