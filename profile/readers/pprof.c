/* pprof's profile.proto. Its tables may come in any order, so a first pass finds them and a second reads samples. */
#include "profile/formats/pprof_fields.h"
#include "profile/read.h"
#include "profile/readers/reading.h"
#include "profile/readers/sample_types.h"
#include "util/map.h"
#include "util/protobuf.h"

#include <errno.h>
#include <inttypes.h>

enum {
    FIELD_COUNT = PPROF_DEFAULT_SAMPLE_TYPE + 1, /* no message that is read has a higher one */
    MOST_INLINED_CALLS = 1000,
    /* One byte of a sample can stand for all the inlined calls of a location, so a small file could take hours. */
    MOST_FRAMES_PER_BYTE = 32,
};

/* A message's numbers by field. */
struct numbers {
    uint64_t of[FIELD_COUNT];
};

struct table {
    ARRAY(struct protobuf_span) entries;
    struct map places; /* by id: the index + 1 */
};

struct reader {
    struct reading *reading;
    const uint8_t *place; /* of the problem */
    struct table sample_types, mappings, functions, locations;
    struct protobuf_span period_type, details;
    ARRAY(const char *) strings;
    ARRAY(uint32_t) frames;      /* those of each location in turn, the innermost first */
    ARRAY(uint32_t) frame_start; /* by location, and one more */
    ARRAY(uint32_t) path;
    uint64_t frames_left; /* that the samples may still have, in all */
    struct type_choice choice;
    struct error lack; /* of the type that was asked for */
};

static void fail(struct reader *reader, const uint8_t *place, const char *problem)
{
    if (!reader->reading->problem)
        reader->reading->problem = problem;
    if (!reader->place)
        reader->place = place;
}

static bool next_field(struct reader *reader, struct protobuf_span *message, struct protobuf_field *field)
{
    if (!reader->reading->problem && protobuf_read_field(message, field))
        return true;
    if (reader->reading->problem || message->at != message->end)
        fail(reader, message->at, "a field is damaged, or the file was cut short");
    return false;
}

static bool next_number(struct reader *reader, struct protobuf_span *numbers, uint64_t *number)
{
    if (!reader->reading->problem && protobuf_read_varint(numbers, number))
        return true;
    if (reader->reading->problem || numbers->at != numbers->end)
        fail(reader, numbers->at, "a number is damaged");
    return false;
}

static struct numbers numbers_of(struct reader *reader, struct protobuf_span message)
{
    struct numbers numbers = {0};
    for (struct protobuf_field field; next_field(reader, &message, &field);) {
        if (field.id < FIELD_COUNT)
            numbers.of[field.id] = field.number;
    }
    return numbers;
}

static const char *string_of(struct reader *reader, uint64_t index, const uint8_t *place)
{
    if (index < reader->strings.count)
        return reader->strings.items[index];
    fail(reader, place, "this refers to a string that is not there; was the file cut short?");
    return "";
}

static const char *or_null(const char *text)
{
    return *text ? text : NULL;
}

static void add_entry(struct reader *reader, struct table *table, struct protobuf_span entry)
{
    ARRAY_PUSH(&table->entries, entry);
    if (table->entries.count > READ_MOST_STACKS)
        fail(reader, entry.at, "a table has too many entries");
    if (table != &reader->sample_types &&
        map_put(&table->places, numbers_of(reader, entry).of[PPROF_ID], table->entries.count))
        fail(reader, entry.at, "this has the id of an earlier entry");
}

static void add_string(struct reader *reader, struct protobuf_span bytes)
{
    if (bytes.end - bytes.at > READ_MOST_NAME_BYTES || reader->strings.count > READ_MOST_STACKS) {
        fail(reader, bytes.at, "a string is too long, or there are too many");
        return;
    }
    AUTO_BUFFER struct buffer text = {0};
    buffer_append(&text, bytes.at, bytes.end - bytes.at);
    ARRAY_PUSH(&reader->strings, profile_text(reader->reading->profile, text.data));
}

static void find_tables(struct reader *reader, struct protobuf_span file)
{
    struct table *tables[FIELD_COUNT] = {[PPROF_SAMPLE_TYPE] = &reader->sample_types,
                                         [PPROF_MAPPING] = &reader->mappings,
                                         [PPROF_LOCATION] = &reader->locations,
                                         [PPROF_FUNCTION] = &reader->functions};
    for (struct protobuf_field field; next_field(reader, &file, &field);) {
        if (field.has_length && field.id < FIELD_COUNT && tables[field.id])
            add_entry(reader, tables[field.id], field.bytes);
        else if (field.has_length && field.id == PPROF_STRING)
            add_string(reader, field.bytes);
        else if (field.has_length && field.id == PPROF_PERIOD_TYPE)
            reader->period_type = field.bytes;
        else if (field.has_length && field.id == PPROF_DETAILS)
            reader->details = field.bytes;
    }
    if (reader->strings.count == 0 || *reader->strings.items[0] || reader->sample_types.entries.count == 0)
        fail(reader, file.at, "its strings or its sample types are missing; was the file cut short?");
}

static struct sample_type type_of(struct reader *reader, struct protobuf_span message)
{
    struct numbers type = numbers_of(reader, message);
    return (struct sample_type){.name = string_of(reader, type.of[PPROF_TYPE_NAME], message.at),
                                .unit = string_of(reader, type.of[PPROF_TYPE_UNIT], message.at)};
}

/* Which of the types have a value that is not 0. */
static void find_values(struct reader *reader, struct protobuf_span file, struct sample_type *types, size_t count)
{
    for (struct protobuf_field sample; next_field(reader, &file, &sample);) {
        size_t index = 0;
        for (struct protobuf_field field;
             sample.id == PPROF_SAMPLE && sample.has_length && next_field(reader, &sample.bytes, &field);) {
            for (uint64_t value; field.id == PPROF_SAMPLE_VALUES && next_number(reader, &field.bytes, &value);
                 index++) {
                if (value && index < count)
                    types[index].has_values = true;
            }
        }
    }
}

static void choose_type(struct reader *reader, const struct numbers *top, struct protobuf_span file)
{
    size_t count = reader->sample_types.entries.count;
    AUTO_FREE struct sample_type *types = xcalloc(count, sizeof *types);
    for (size_t i = 0; i < count; i++)
        types[i] = type_of(reader, reader->sample_types.entries.items[i]);
    find_values(reader, file, types, count);
    struct sample_types all = {
        .types = types,
        .count = count,
        .default_name = string_of(reader, top->of[PPROF_DEFAULT_SAMPLE_TYPE], file.at),
        .period_ns = (double)top->of[PPROF_PERIOD] * nanoseconds_in(type_of(reader, reader->period_type).unit),
    };
    if (!reader->reading->problem && sample_types_choose(&all, reader->reading, &reader->choice, &reader->lack) < 0)
        fail(reader, file.at, reader->lack.message);
}

static void read_comment(struct reader *reader, const char *comment)
{
    struct profile *profile = reader->reading->profile;
    const char *equals = strchr(comment, '=');
    if (strncmp(comment, "host: ", strlen("host: ")) == 0) {
        profile->host = profile_text(profile, comment + strlen("host: "));
    } else if (strncmp(comment, "label: ", strlen("label: ")) == 0 && equals) {
        comment += strlen("label: ");
        AUTO_FREE char *key = xasprintf("%.*s", (int)(equals - comment), comment);
        reading_add_label(reader->reading, key, equals + 1);
    }
}

static void read_details(struct reader *reader)
{
    struct numbers details = numbers_of(reader, reader->details);
    reading_set_details(reader->reading, string_of(reader, details.of[PPROF_DETAILS_KEYS], reader->details.at));
    reader->reading->profile->has_only_innermost_lines = details.of[PPROF_DETAILS_HAS_ONLY_INNERMOST_LINES];
}

static void read_source(struct reader *reader, struct protobuf_span message)
{
    struct numbers numbers = numbers_of(reader, message);
    const char *reason = or_null(string_of(reader, numbers.of[PPROF_SOURCE_REASON], message.at));
    AUTO_BUFFER struct buffer text = {0};
    for (struct protobuf_field field; next_field(reader, &message, &field);) {
        if (field.id == PPROF_SOURCE_TEXT && field.has_length)
            buffer_append(&text, field.bytes.at, field.bytes.end - field.bytes.at);
    }
    reading_add_source(reader->reading, &(struct profile_source){numbers.of[PPROF_SOURCE_METHOD], text.data, reason});
}

/* The function's name and file only spell the same for other readers. */
static void read_detail(struct reader *reader, struct protobuf_span message, struct profile_frame *frame)
{
    struct numbers detail = numbers_of(reader, message);
    frame->name = string_of(reader, detail.of[PPROF_DETAIL_PLAIN_NAME], message.at);
    frame->file = NULL;
    frame->receiver_class = or_null(string_of(reader, detail.of[PPROF_DETAIL_RECEIVER], message.at));
    frame->block = (uint32_t)detail.of[PPROF_DETAIL_BLOCK];
    frame->bytecode_pc = (uint32_t)detail.of[PPROF_DETAIL_PC];
    frame->method = detail.of[PPROF_DETAIL_METHOD];
}

static bool find_entry(struct reader *reader, const struct table *table, uint64_t id, const uint8_t *place,
                       size_t *index)
{
    *index = map_get(&table->places, id);
    if (*index == 0)
        fail(reader, place, "this refers to a location, function or mapping that is not there");
    return (*index)-- > 0;
}

/* The library, the address in it, and the kind that it gives to the frames that have no telling name. */
static struct profile_frame place_of(struct reader *reader, struct protobuf_span message)
{
    struct numbers location = numbers_of(reader, message);
    struct profile_frame frame = {.address = location.of[PPROF_LOCATION_ADDRESS], .kind = FRAME_LIBRARY};
    size_t index;
    uint64_t id = location.of[PPROF_LOCATION_MAPPING];
    if (!id || !find_entry(reader, &reader->mappings, id, message.at, &index))
        return frame;
    struct numbers mapping = numbers_of(reader, reader->mappings.entries.items[index]);
    const char *file = string_of(reader, mapping.of[PPROF_MAPPING_FILE], message.at);
    if (frame.address)
        frame.address += mapping.of[PPROF_MAPPING_OFFSET] - mapping.of[PPROF_MAPPING_START];
    if (strncmp(file, PPROF_KERNEL_MAPPING, strlen(PPROF_KERNEL_MAPPING)) == 0)
        frame.kind = FRAME_KERNEL;
    else if (strcmp(file, PPROF_SMALLTALK_MAPPING) == 0)
        frame.kind = FRAME_SMALLTALK;
    else if (index == 0 || strcmp(file, PPROF_VM_MAPPING) == 0)
        frame.kind = FRAME_VM;
    frame.library = *file == '[' ? NULL : or_null(file);
    return frame;
}

static void add_frame(struct reader *reader, struct profile_frame frame)
{
    AUTO_FREE char *address = NULL;
    if (!frame.name) {
        address = xasprintf("%s%s0x%" PRIx64, frame.library ? basename(frame.library) : "", frame.library ? "+" : "",
                            frame.address);
        frame.name = address;
    }
    enum frame_kind guess = guess_frame_kind(frame.name);
    if (guess != FRAME_LIBRARY && frame.kind != FRAME_KERNEL && frame.kind != FRAME_SMALLTALK)
        frame.kind = guess;
    ARRAY_PUSH(&reader->frames, reading_frame(reader->reading, &frame));
}

/* Its lines come innermost first, and each but the last is inlined in the next. */
static void read_location(struct reader *reader, struct protobuf_span message)
{
    struct profile_frame frame = place_of(reader, message);
    size_t count = 0, index;
    struct protobuf_span detail = {0};
    for (struct protobuf_field field; next_field(reader, &message, &field);) {
        if (field.id == PPROF_LOCATION_DETAIL && field.has_length)
            detail = field.bytes;
        if (field.id != PPROF_LOCATION_LINE || !field.has_length)
            continue;
        if (count++ > 0) {
            frame.inlined = true;
            add_frame(reader, frame);
        }
        if (count > MOST_INLINED_CALLS)
            fail(reader, field.bytes.at, "a location has more than 1000 inlined calls");
        struct numbers line = numbers_of(reader, field.bytes), function = {0};
        if (line.of[PPROF_LINE_FUNCTION] &&
            find_entry(reader, &reader->functions, line.of[PPROF_LINE_FUNCTION], field.bytes.at, &index))
            function = numbers_of(reader, reader->functions.entries.items[index]);
        uint64_t name = function.of[PPROF_FUNCTION_NAME] ?: function.of[PPROF_FUNCTION_SYSTEM_NAME];
        frame.name = or_null(string_of(reader, name, field.bytes.at));
        frame.file = or_null(string_of(reader, function.of[PPROF_FUNCTION_FILE], field.bytes.at));
        frame.line = line.of[PPROF_LINE_NUMBER] <= UINT32_MAX ? line.of[PPROF_LINE_NUMBER] : 0;
    }
    frame.inlined = false;
    if (detail.at && frame.kind == FRAME_SMALLTALK && reader->reading->profile->details)
        read_detail(reader, detail, &frame);
    add_frame(reader, frame);
    ARRAY_PUSH(&reader->frame_start, reader->frames.count);
}

static void read_label(struct reader *reader, struct protobuf_span message, struct profile_track *track, uint16_t *cpu)
{
    struct numbers label = numbers_of(reader, message);
    const char *key = string_of(reader, label.of[PPROF_LABEL_KEY], message.at);
    const char *text = or_null(string_of(reader, label.of[PPROF_LABEL_TEXT], message.at));
    uint64_t number = text ? strtoull(text, NULL, 10) : label.of[PPROF_LABEL_NUMBER];
    const struct {
        const char *key, **text;
        uint32_t *number;
    } fields[] = {
        {"vm", &track->vm_id, NULL},
        {"image", &track->image, NULL},
        {"thread", &track->thread_name, NULL},
        {"process", &track->process_name, NULL},
        {"pid", NULL, &track->pid},
        {"tid", NULL, &track->tid},
        {"process_id", NULL, &track->process_id},
        {"priority", NULL, &track->priority},
        {"namesake", NULL, &track->namesake},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].text && strcmp(key, fields[i].key) == 0)
            *fields[i].text = text;
        else if (fields[i].number && strcmp(key, fields[i].key) == 0)
            *fields[i].number = (uint32_t)number;
    }
    if (strcmp(key, "cpu") == 0 && number < PROFILE_NO_CPU)
        *cpu = (uint16_t)number;
}

static void read_locations(struct reader *reader, struct protobuf_span ids)
{
    size_t index;
    for (uint64_t id; next_number(reader, &ids, &id) && find_entry(reader, &reader->locations, id, ids.at, &index);) {
        /* Past the limit, one more frame is enough to be refused. */
        for (uint32_t i = reader->frame_start.items[index];
             i < reader->frame_start.items[index + 1] && reader->path.count <= READ_MOST_DEPTH; i++)
            ARRAY_PUSH(&reader->path, reader->frames.items[i]);
    }
}

/* Only the stack tells the collector's code from the rest of the VM's. */
static uint32_t call(struct reading *reading, uint32_t stack, uint32_t id)
{
    const struct profile *profile = reading->profile;
    if (stack && profile->frames.items[id].kind == FRAME_VM &&
        profile->frames.items[profile->stacks.items[stack].frame].kind == FRAME_GC) {
        struct profile_frame frame = profile->frames.items[id];
        frame.kind = FRAME_GC;
        id = reading_frame(reading, &frame);
    }
    return reading_call(reading, stack, id);
}

static void read_sample(struct reader *reader, struct protobuf_span message)
{
    struct reading *reading = reader->reading;
    const uint8_t *start = message.at;
    struct profile_track track = {0};
    uint16_t cpu = PROFILE_NO_CPU;
    uint64_t weight = 0, value_count = 0;
    for (struct protobuf_field field; next_field(reader, &message, &field);) {
        if (field.id == PPROF_SAMPLE_LOCATIONS)
            read_locations(reader, field.bytes);
        else if (field.id == PPROF_SAMPLE_LABEL && field.has_length)
            read_label(reader, field.bytes, &track, &cpu);
        for (uint64_t value; field.id == PPROF_SAMPLE_VALUES && next_number(reader, &field.bytes, &value);)
            weight = value_count++ == reader->choice.index ? value : weight;
    }
    if (value_count != reader->sample_types.entries.count)
        fail(reader, start, "a sample does not have one value for each type");

    if (reader->path.count > reader->frames_left)
        fail(reader, start, "its inlined calls unfold to more than 32 frames for each byte of the file");
    reader->frames_left -= reader->path.count;

    uint32_t stack = PROFILE_EMPTY_STACK;
    while (reader->path.count > 0 && !reading->problem)
        stack = call(reading, stack, reader->path.items[--reader->path.count]);
    reading_add_sample(reading, stack, profile_track_id(reading->profile, &track), cpu,
                       (double)(int64_t)weight * reader->choice.scale);
}

static void read_file(struct reader *reader, struct protobuf_span file)
{
    struct profile *profile = reader->reading->profile;
    find_tables(reader, file);
    if (reader->reading->problem)
        return;
    struct numbers top = numbers_of(reader, file);
    choose_type(reader, &top, file);
    if (top.of[PPROF_TIME] && top.of[PPROF_TIME] <= INT64_MAX && top.of[PPROF_DURATION] <= INT64_MAX) {
        profile->start_ns = top.of[PPROF_TIME];
        profile->end_ns = profile->start_ns + top.of[PPROF_DURATION];
    }
    read_details(reader);
    ARRAY_PUSH(&reader->frame_start, 0);
    ARRAY_FOREACH (location, &reader->locations.entries)
        read_location(reader, *location);

    for (struct protobuf_field field; next_field(reader, &file, &field);) {
        if (field.id == PPROF_SAMPLE && field.has_length)
            read_sample(reader, field.bytes);
        if (field.id == PPROF_SOURCE && field.has_length && profile->details)
            read_source(reader, field.bytes);
        for (uint64_t index; field.id == PPROF_COMMENT && next_number(reader, &field.bytes, &index);)
            read_comment(reader, string_of(reader, index, field.bytes.at));
    }
}

bool pprof_may_begin_with(const char *bytes, size_t size)
{
    struct protobuf_span rest = {(const uint8_t *)bytes, (const uint8_t *)bytes + size};
    for (struct protobuf_field field; protobuf_read_field(&rest, &field);)
        continue;
    /* Only the field that the end cuts through may be unreadable, and no real field fills half of what was given. */
    return (size_t)(rest.end - rest.at) < size / 2;
}

int pprof_read(struct reading *reading, const char *bytes, size_t size, struct error *error)
{
    const uint8_t *start = (const uint8_t *)bytes;
    struct reader reader = {.reading = reading,
                            .period_type = {start, start},
                            .details = {start, start},
                            .frames_left = READ_MOST_STACKS + MOST_FRAMES_PER_BYTE * size};
    read_file(&reader, (struct protobuf_span){start, start + size});
    bool looks_right = reader.sample_types.entries.count > 0 || reader.strings.count > 0;

    struct table *tables[] = {&reader.sample_types, &reader.mappings, &reader.functions, &reader.locations};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        ARRAY_FREE(&tables[i]->entries);
        map_free(&tables[i]->places);
    }
    ARRAY_FREE(&reader.strings);
    ARRAY_FREE(&reader.frames);
    ARRAY_FREE(&reader.frame_start);
    ARRAY_FREE(&reader.path);
    if (!reading->problem)
        return 0;
    if (reading->problem == reader.lack.message)
        return error_set(error, -EBADMSG, "%s", reader.lack.message);
    if (!looks_right)
        return error_set(error, -EBADMSG,
                         "it is binary, but not pprof; the formats that can be read are " READ_FORMATS);
    return error_set(error, -EBADMSG, "byte %td of the uncompressed pprof: %s", reader.place - start, reading->problem);
}
