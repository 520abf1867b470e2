/* pprof's profile.proto, with one sample for each stack of each track.
 *
 * Parca is stricter than pprof: ids run in sequence from 1, the first string is empty, and every sample has one value
 * for each type. Functions have no system name, because pprof would take `A>>b` for C++ and rewrite it. */
#include "profile/call_tree.h"
#include "profile/detail.h"
#include "profile/formats/pprof_fields.h"
#include "profile/formats/writers.h"
#include "profile/summary.h"
#include "util/clock.h"
#include "util/gzip.h"
#include "util/protobuf.h"
#include "util/text_table.h"

struct mapping {
    uint32_t file;
    uint64_t limit;
};

/* Each map's values are an id. */
struct writer {
    FILE *out;
    const struct profile *profile;
    const struct format_options *options;
    struct text_table strings;
    struct map mapping_ids, function_ids;
    struct map methods; /* whose source is written */
    ARRAY(struct mapping) mappings;
    uint32_t *location_ids; /* by frame, and one more for the empty stack; 0 until it is needed */
    uint32_t location_count;
    ARRAY(uint8_t) packed_stack;
    struct buffer top; /* fields of the profile that are not yet written */
};

static void add_text(struct writer *writer, struct buffer *message, unsigned field, const char *text)
{
    protobuf_add_number(message, field, text_table_index(&writer->strings, text));
}

static void flush_fields(struct writer *writer)
{
    fwrite(writer->top.data, 1, writer->top.size, writer->out);
    writer->top.size = 0;
}

static void add_value_type(struct writer *writer, unsigned field, const char *name, const char *unit)
{
    AUTO_BUFFER struct buffer type = {0};
    add_text(writer, &type, PPROF_TYPE_NAME, name);
    add_text(writer, &type, PPROF_TYPE_UNIT, unit);
    protobuf_move_message(&writer->top, field, &type);
}

static void add_types(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    const char *name = profile_pprof_type(profile);
    const char *unit = profile_mode_counts_bytes(profile->mode) ? "bytes" : "nanoseconds";
    if (profile->mode == PROFILE_CPU)
        add_value_type(writer, PPROF_SAMPLE_TYPE, "samples", "count");
    if (profile->mode == PROFILE_CPU && !profile_is_timed(profile))
        return;
    add_value_type(writer, PPROF_SAMPLE_TYPE, name, unit);
    add_text(writer, &writer->top, PPROF_DEFAULT_SAMPLE_TYPE, name);
    add_value_type(writer, PPROF_PERIOD_TYPE, profile_mode_counts_bytes(profile->mode) ? "space" : name, unit);
    if (profile_is_timed(profile) && profile->rate_hz)
        protobuf_add_number(&writer->top, PPROF_PERIOD, (NS_PER_S + profile->rate_hz / 2) / profile->rate_hz);
}

static void add_comment(void *context, const char *name, const char *value)
{
    struct writer *writer = context;
    AUTO_FREE char *comment = xasprintf("%s: %s", name, value);
    add_text(writer, &writer->top, PPROF_COMMENT, comment);
}

static uint32_t mapping_id(struct writer *writer, const struct profile_frame *frame)
{
    const char *name = frame->kind == FRAME_KERNEL      ? PPROF_KERNEL_MAPPING
                       : frame->kind == FRAME_SMALLTALK ? PPROF_SMALLTALK_MAPPING
                       : frame->library                 ? frame->library
                       : frame->kind == FRAME_VM        ? PPROF_VM_MAPPING
                                                        : PPROF_OTHER_MAPPING;
    uint32_t file = text_table_index(&writer->strings, name), id = map_get(&writer->mapping_ids, file);
    if (!id) {
        ARRAY_PUSH(&writer->mappings, (struct mapping){.file = file});
        map_put(&writer->mapping_ids, file, id = writer->mappings.count);
    }
    if (frame->address >= writer->mappings.items[id - 1].limit)
        writer->mappings.items[id - 1].limit = frame->address + 1;
    return id;
}

/* The first mapping is the program's. */
static void add_vm_mapping(struct writer *writer)
{
    ARRAY_FOREACH (frame, &writer->profile->frames) {
        if (frame->kind == FRAME_VM && frame->library) {
            mapping_id(writer, frame);
            return;
        }
    }
    mapping_id(writer, &(struct profile_frame){.kind = FRAME_VM});
}

static uint32_t function_id(struct writer *writer, const struct profile_frame *frame)
{
    uint64_t name = text_table_index(&writer->strings, frame->name);
    uint64_t file = text_table_index(&writer->strings, frame->file);
    uint32_t id = map_get(&writer->function_ids, name << 32 | file);
    if (id)
        return id;
    map_put(&writer->function_ids, name << 32 | file, id = writer->function_ids.count + 1);
    AUTO_BUFFER struct buffer function = {0};
    protobuf_add_number(&function, PPROF_ID, id);
    protobuf_add_number(&function, PPROF_FUNCTION_NAME, name);
    protobuf_add_number(&function, PPROF_FUNCTION_FILE, file);
    protobuf_move_message(&writer->top, PPROF_FUNCTION, &function);
    return id;
}

static void add_details(struct writer *writer)
{
    AUTO_BUFFER struct buffer message = {0};
    add_text(writer, &message, PPROF_DETAILS_KEYS, details_format(writer->profile->details).text);
    protobuf_add_number(&message, PPROF_DETAILS_HAS_ONLY_INNERMOST_LINES, writer->profile->has_only_innermost_lines);
    protobuf_move_message(&writer->top, PPROF_DETAILS, &message);
}

static void add_source(struct writer *writer, uint64_t method)
{
    struct profile_source source = shown_source(writer->profile, method, writer->options);
    if (!source.method || map_put(&writer->methods, method, 1))
        return;
    AUTO_BUFFER struct buffer message = {0};
    protobuf_add_number(&message, PPROF_SOURCE_METHOD, method);
    if (source.text)
        protobuf_add_bytes(&message, PPROF_SOURCE_TEXT, source.text, strlen(source.text));
    add_text(writer, &message, PPROF_SOURCE_REASON, source.reason);
    protobuf_move_message(&writer->top, PPROF_SOURCE, &message);
}

static void add_detail(struct writer *writer, struct buffer *location, const struct profile_frame *frame)
{
    AUTO_BUFFER struct buffer message = {0};
    add_text(writer, &message, PPROF_DETAIL_PLAIN_NAME, frame->plain_name);
    add_text(writer, &message, PPROF_DETAIL_RECEIVER, frame->receiver_class);
    protobuf_add_number(&message, PPROF_DETAIL_BLOCK, frame->block);
    protobuf_add_number(&message, PPROF_DETAIL_PC, frame->bytecode_pc);
    protobuf_add_number(&message, PPROF_DETAIL_METHOD, frame->method);
    protobuf_move_message(location, PPROF_LOCATION_DETAIL, &message);
    add_source(writer, frame->method);
}

static uint32_t add_location(struct writer *writer, const struct profile_frame *frame)
{
    AUTO_BUFFER struct buffer location = {0}, line = {0};
    protobuf_add_number(&location, PPROF_ID, ++writer->location_count);
    protobuf_add_number(&location, PPROF_LOCATION_MAPPING, mapping_id(writer, frame));
    protobuf_add_number(&location, PPROF_LOCATION_ADDRESS, frame->address);
    protobuf_add_number(&line, PPROF_LINE_FUNCTION, function_id(writer, frame));
    protobuf_add_number(&line, PPROF_LINE_NUMBER, shown_line(frame, writer->options));
    protobuf_move_message(&location, PPROF_LOCATION_LINE, &line);
    if (frame->plain_name)
        add_detail(writer, &location, frame);
    protobuf_move_message(&writer->top, PPROF_LOCATION, &location);
    return writer->location_count;
}

static void add_locations(struct writer *writer, struct buffer *message, uint32_t stack)
{
    static const struct profile_frame no_frames = {.name = NO_FRAMES_NAME, .kind = FRAME_MISSING};
    const struct profile *profile = writer->profile;
    size_t size = 0;
    do {
        uint32_t frame = stack ? profile->stacks.items[stack].frame : profile->frames.count;
        if (!writer->location_ids[frame])
            writer->location_ids[frame] = add_location(writer, stack ? &profile->frames.items[frame] : &no_frames);
        ARRAY_RESERVE(&writer->packed_stack, size + PROTOBUF_VARINT_SIZE);
        size += protobuf_encode_varint(writer->packed_stack.items + size, writer->location_ids[frame]);
    } while ((stack = profile->stacks.items[stack].parent) != PROFILE_EMPTY_STACK);
    protobuf_add_bytes(message, PPROF_SAMPLE_LOCATIONS, writer->packed_stack.items, size);
}

static void add_label(struct writer *writer, struct buffer *labels, const char *key, const char *text, uint64_t number)
{
    if ((!text || !*text) && !number)
        return;
    AUTO_BUFFER struct buffer label = {0};
    add_text(writer, &label, PPROF_LABEL_KEY, key);
    add_text(writer, &label, PPROF_LABEL_TEXT, text);
    protobuf_add_number(&label, PPROF_LABEL_NUMBER, number);
    protobuf_move_message(labels, PPROF_SAMPLE_LABEL, &label);
}

static void add_labels(struct writer *writer, struct buffer *labels, const struct profile_sample *sample)
{
    if (sample->track < writer->profile->track_labels.count) {
        ARRAY_FOREACH (label, &writer->profile->track_labels.items[sample->track].all)
            add_label(writer, labels, label->key, label->value, 0);
        return;
    }
    const struct profile_track *track = group_track_of(writer->profile, sample);
    add_label(writer, labels, "vm", track->vm_id, 0);
    add_label(writer, labels, "image", track->image, 0);
    add_label(writer, labels, "pid", NULL, track->pid);
    add_label(writer, labels, "thread", track->thread_name, 0);
    add_label(writer, labels, "tid", NULL, track->tid);
    add_label(writer, labels, "process", track->process_name, 0);
    add_label(writer, labels, "process_id", NULL, track->process_id);
    add_label(writer, labels, "priority", NULL, track->priority);
    add_label(writer, labels, "namesake", NULL, track->namesake);
    if (sample->cpu != PROFILE_NO_CPU) {
        AUTO_FREE char *cpu = xasprintf("%u", sample->cpu);
        add_label(writer, labels, "cpu", cpu, 0);
    }
}

static void write_samples(struct writer *writer)
{
    const struct profile *profile = writer->profile;
    size_t count;
    AUTO_FREE struct profile_sample *sums =
        profile_sum_samples(profile, group_keys_have(&writer->options->by, GROUP_CPU), &count);
    AUTO_BUFFER struct buffer message = {0}, values = {0}, labels = {0};
    buffer_append_text(&labels, "");
    for (const struct profile_sample *sum = sums; sum < sums + count && !ferror(writer->out); sum++) {
        add_locations(writer, &message, sum->stack);
        if (profile->mode != PROFILE_WALL)
            protobuf_add_varint(&values, sum->weight);
        if (profile_is_timed(profile))
            protobuf_add_varint(&values, profile_weight_ns(profile, sum->weight));
        protobuf_move_message(&message, PPROF_SAMPLE_VALUES, &values);
        if (sum == sums || sum->track != sum[-1].track || sum->cpu != sum[-1].cpu) {
            labels.size = 0;
            add_labels(writer, &labels, sum);
        }
        buffer_append(&message, labels.data, labels.size);
        protobuf_move_message(&writer->top, PPROF_SAMPLE, &message);
        flush_fields(writer);
    }
}

static void add_mappings(struct writer *writer)
{
    AUTO_BUFFER struct buffer message = {0};
    for (size_t i = 0; i < writer->mappings.count; i++) {
        protobuf_add_number(&message, PPROF_ID, i + 1);
        protobuf_add_number(&message, PPROF_MAPPING_LIMIT, writer->mappings.items[i].limit);
        protobuf_add_number(&message, PPROF_MAPPING_FILE, writer->mappings.items[i].file);
        /* So that no reader tries to name the frames again. */
        for (unsigned has = PPROF_MAPPING_HAS_FUNCTIONS; has <= PPROF_MAPPING_HAS_INLINE_FRAMES; has++)
            protobuf_add_number(&message, has, true);
        protobuf_move_message(&writer->top, PPROF_MAPPING, &message);
    }
}

void pprof_write_uncompressed(const struct profile *profile, const struct format_options *options, FILE *out)
{
    struct writer writer = {.out = out, .profile = profile, .options = options};
    writer.location_ids = xcalloc(profile->frames.count + 1, sizeof *writer.location_ids);
    text_table_index(&writer.strings, "");

    add_types(&writer);
    protobuf_add_number(&writer.top, PPROF_TIME, profile->start_ns);
    if (profile->end_ns > profile->start_ns)
        protobuf_add_number(&writer.top, PPROF_DURATION, profile->end_ns - profile->start_ns);
    profile_list_facts(profile, add_comment, &writer);
    if (profile->details)
        add_details(&writer);
    add_vm_mapping(&writer);
    write_samples(&writer);
    add_mappings(&writer);
    ARRAY_FOREACH (text, &writer.strings.texts)
        protobuf_add_bytes(&writer.top, PPROF_STRING, *text, strlen(*text));
    flush_fields(&writer);

    text_table_free(&writer.strings);
    map_free(&writer.mapping_ids);
    map_free(&writer.function_ids);
    map_free(&writer.methods);
    ARRAY_FREE(&writer.mappings);
    ARRAY_FREE(&writer.packed_stack);
    free(writer.location_ids);
    buffer_free(&writer.top);
}

void pprof_write(const struct profile *profile, const struct format_options *options, FILE *out)
{
    FILE *compressed = gzip_open(out);
    pprof_write_uncompressed(profile, options, compressed);
    fclose(compressed);
}
