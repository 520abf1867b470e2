#include "daemon/store/encoder.h"

#include "daemon/model/details.h"
#include "daemon/store/call_graph.h"
#include "daemon/store/definition.h"
#include "daemon/store/detail_model.h"
#include "daemon/store/methods.h"
#include "util/clock.h"
#include "util/map.h"

enum {
    SPARE_SERIALS = 1024,
    NO_GC = UINT32_MAX,
};

#define NO_VARIANT UINT64_MAX

struct known_definition {
    uint32_t offset, size, id;
};

struct level {
    uint64_t serial;
    uint32_t frame;
    uint32_t serial_index;    /* stands for the serial in a narrower key */
    uint64_t variant, method; /* what its face was made from */
};

struct encoder {
    struct block block;
    struct call_graph graph;
    uint32_t track_count, class_count;

    struct detail_model *model; /* NULL if details are not kept */
    struct segment_methods *methods;
    struct bit_coder coder;

    struct buffer definition_bytes, scratch;
    ARRAY(struct known_definition) definitions;
    struct map definition_by_hash; /* an index of `definitions` + 1 */
    struct map frame_by_serial;    /* the serial's index, above the frame's id */
    struct map class_by_number;    /* by a serial's index, above a receiver's number */
    uint32_t serial_count;

    /* The previous sample. */
    ARRAY(struct level) stack;
    ARRAY(struct detailed_level) details;
    uint32_t first_gc_level, track, cpu;
    uint64_t time;
};

struct encoder *encoder_new(uint64_t time_unit_ns)
{
    struct encoder *encoder = xcalloc(1, sizeof *encoder);
    encoder->block.time_unit_ns = time_unit_ns;
    encoder->first_gc_level = NO_GC;
    call_graph_add_frame(&encoder->graph);
    return encoder;
}

void encoder_keep_details(struct encoder *encoder, struct segment_methods *methods)
{
    encoder->model = detail_model_new();
    encoder->methods = methods;
    encoder->coder = bit_coder_writing(&encoder->block.columns[COLUMN_DETAILS]);
}

void encoder_free(struct encoder *encoder)
{
    if (!encoder)
        return;
    block_free(&encoder->block);
    call_graph_free(&encoder->graph);
    buffer_free(&encoder->definition_bytes);
    buffer_free(&encoder->scratch);
    ARRAY_FREE(&encoder->definitions);
    map_free(&encoder->definition_by_hash);
    map_free(&encoder->frame_by_serial);
    map_free(&encoder->class_by_number);
    detail_model_free(encoder->model);
    ARRAY_FREE(&encoder->stack);
    ARRAY_FREE(&encoder->details);
    free(encoder);
}

/* The id of the definition in `scratch`, which is `new_id` if the segment does not have it yet. */
static uint32_t intern_definition(struct encoder *encoder, uint32_t new_id)
{
    const struct buffer *definition = &encoder->scratch;
    uint64_t key = hash_bytes(0, definition->data, definition->size);
    for (uint64_t found; (found = map_get(&encoder->definition_by_hash, key)); key++) {
        const struct known_definition *known = &encoder->definitions.items[found - 1];
        if (known->size == definition->size &&
            memcmp(encoder->definition_bytes.data + known->offset, definition->data, definition->size) == 0)
            return known->id;
    }
    ARRAY_PUSH(&encoder->definitions,
               (struct known_definition){encoder->definition_bytes.size, definition->size, new_id});
    map_put(&encoder->definition_by_hash, key, encoder->definitions.count);
    buffer_append(&encoder->definition_bytes, definition->data, definition->size);
    put_varint(&encoder->block.names, definition->size);
    buffer_append(&encoder->block.names, definition->data, definition->size);
    return new_id;
}

/* As `frame_by_serial` has it. */
static uint64_t look_up_frame(struct encoder *encoder, const struct sample_frame *frame)
{
    uint64_t known = map_get(&encoder->frame_by_serial, frame->serial);
    if (known)
        return known;

    size_t frame_count = encoder->graph.callers.count;
    struct profile_frame plain = frame->frame->kind == FRAME_SMALLTALK ? sample_frame_with(frame, 0) : *frame->frame;
    definition_write_frame(&encoder->scratch, &plain);
    uint32_t id = intern_definition(encoder, frame_count);
    if (id == frame_count)
        call_graph_add_frame(&encoder->graph);
    /* One frame may arrive under ever new serials, so this cache is emptied when it outgrows the frames. */
    if (encoder->frame_by_serial.count > 2 * frame_count + SPARE_SERIALS) {
        map_free(&encoder->frame_by_serial);
        map_free(&encoder->class_by_number);
    }
    known = (uint64_t)++encoder->serial_count << 32 | id;
    map_put(&encoder->frame_by_serial, frame->serial, known);
    return known;
}

static uint64_t class_key(const struct level *level, const struct sample_frame *frame)
{
    return (uint64_t)level->serial_index << 32 | frame->receiver_number;
}

static uint32_t class_id(struct encoder *encoder, const struct level *level, const struct sample_frame *frame)
{
    uint64_t key = class_key(level, frame);
    uint32_t id = map_get(&encoder->class_by_number, key);
    if (id)
        return id;
    definition_write_class(&encoder->scratch, frame->frame->receiver_class);
    id = intern_definition(encoder, encoder->class_count + 1);
    encoder->class_count += id > encoder->class_count;
    map_put(&encoder->class_by_number, key, id);
    return id;
}

static uint32_t track_id(struct encoder *encoder, const struct profile_track *track)
{
    definition_write_track(&encoder->scratch, track);
    uint32_t id = intern_definition(encoder, encoder->track_count);
    encoder->track_count += id == encoder->track_count;
    return id;
}

struct steps {
    uint32_t caller, run;
    uint32_t unused_frame; /* the first that no call has named yet */
};

static void put_call(struct encoder *encoder, struct steps *steps, uint32_t frame)
{
    struct buffer *columns = encoder->block.columns;
    struct callees *callees = &encoder->graph.callers.items[steps->caller];
    bool is_new_frame = frame == steps->unused_frame;
    uint32_t rank = is_new_frame ? callees->count : 0;
    while (rank < callees->count && callees->items[rank].frame != frame)
        rank++;

    uint32_t symbol;
    if (rank == callees->count) {
        symbol = STEP_NEW_CALL;
        put_varint(&columns[COLUMN_VALUES], is_new_frame ? 0 : frame + 1);
        steps->unused_frame += is_new_frame;
        call_graph_add_call(&encoder->graph, steps->caller, frame);
    } else {
        symbol = rank + 1 < STEP_FAR_RANK ? rank + 1 : STEP_FAR_RANK;
        if (symbol == STEP_FAR_RANK)
            put_varint(&columns[COLUMN_VALUES], rank + 1 - STEP_FAR_RANK);
        callees_use(callees, rank);
    }

    steps->caller = frame;
    if (symbol == 1 && steps->run < STEP_MAX_RUN && frame != STACK_END) {
        steps->run++;
    } else {
        put_byte(&columns[COLUMN_STEPS], steps->run << 4 | symbol);
        steps->run = 0;
    }
}

static bool is_recursion(const struct sample_frame *frames, uint32_t level)
{
    return level && frames[level].serial == frames[level - 1].serial;
}

/* Fills the levels of the stack, and returns how many have the frames that they had. One frame can have several
 * serials, as when it moves from a stack page into the heap. */
static uint32_t look_up_levels(struct encoder *encoder, const struct sample_frame *frames, uint32_t depth)
{
    struct level *stack = encoder->stack.items;
    uint32_t first = 0;
    while (first < depth && first < encoder->stack.count && stack[first].serial == frames[first].serial)
        first++;
    if (encoder->first_gc_level >= first)
        encoder->first_gc_level = NO_GC;
    for (uint32_t level = first; level < depth; level++) {
        if (!is_recursion(frames, level))
            map_prefetch(&encoder->frame_by_serial, frames[level].serial);
    }

    uint32_t shared = first;
    uint64_t known = 0;
    for (uint32_t level = first; level < depth; level++) {
        known = level > first && is_recursion(frames, level) ? known : look_up_frame(encoder, &frames[level]);
        shared += shared == level && level < encoder->stack.count && stack[level].frame == (uint32_t)known;
        stack[level] = (struct level){frames[level].serial, known, known >> 32, .variant = NO_VARIANT};
        if (encoder->first_gc_level == NO_GC && frames[level].frame->kind == FRAME_GC)
            encoder->first_gc_level = level;
    }
    return shared;
}

/* Returns how many frames it shares with the previous stack. Each step has a loop of its own, so that the cache misses
 * of the levels overlap. */
static uint32_t put_stack(struct encoder *encoder, const struct sample_frame *frames, uint32_t depth)
{
    ARRAY_RESERVE(&encoder->stack, depth + 1);
    const struct level *stack = encoder->stack.items;
    struct steps steps = {.unused_frame = encoder->graph.callers.count};
    uint32_t shared = look_up_levels(encoder, frames, depth);
    put_varint(&encoder->block.columns[COLUMN_SHARED], shared);
    for (uint32_t level = shared; level < depth; level++) {
        __builtin_prefetch(encoder->graph.callers.items[stack[level].frame].items);
        if (frames[level].receiver_number && !is_recursion(frames, level))
            map_prefetch(&encoder->class_by_number, class_key(&stack[level], &frames[level]));
    }
    steps.caller = shared ? stack[shared - 1].frame : STACK_END;
    for (uint32_t level = shared; level < depth; level++)
        put_call(encoder, &steps, stack[level].frame);
    put_call(encoder, &steps, STACK_END);
    encoder->stack.count = depth;
    return shared;
}

static uint32_t method_number(struct encoder *encoder, const struct sample *sample, uint32_t level, uint64_t weight)
{
    const struct sample_frame *frame = &sample->frames[level];
    if (!encoder->methods || !frame->frame->method)
        return frame->frame->method;
    return methods_number(encoder->methods, sample, frame, weight);
}

static bool is_known(uint32_t block_or_pc)
{
    return block_or_pc && block_or_pc != PROFILE_UNKNOWN;
}

static struct face face_at(struct encoder *encoder, const struct sample *sample, uint32_t level)
{
    const struct profile_frame *frame = sample->frames[level].frame;
    return (struct face){
        .receiver = frame->receiver_class ? class_id(encoder, &encoder->stack.items[level], &sample->frames[level]) : 0,
        .block = frame->block < UNKNOWN_BLOCK ? frame->block : UNKNOWN_BLOCK,
        .method = is_known(frame->block) ? method_number(encoder, sample, level, 0) : 0,
    };
}

static void put_details(struct encoder *encoder, const struct sample *sample, uint32_t shared)
{
    ARRAY_RESERVE(&encoder->details, sample->frame_count);
    struct detailed_stack stack = {encoder->details.items, sample->frame_count, shared, .same = shared};
    for (uint32_t level = 0; level < stack.depth; level++) {
        const struct profile_frame *frame = sample->frames[level].frame;
        struct level *known = &encoder->stack.items[level];
        uint64_t variant = sample_frame_variant(&sample->frames[level], DETAIL_RECEIVER | DETAIL_BLOCK);
        uint64_t method = is_known(frame->block) ? frame->method : 0;
        if (known->variant == variant && known->method == method)
            continue;
        known->variant = variant;
        known->method = method;
        struct detailed_level detailed = {known->frame, frame->kind == FRAME_SMALLTALK, {0}};
        if (is_recursion(sample->frames, level) && known[-1].variant == variant && known[-1].method == method)
            detailed.face = stack.levels[level - 1].face;
        else if (detailed.is_smalltalk)
            detailed.face = face_at(encoder, sample, level);
        if (level < stack.same && face_word(detailed.face) != face_word(stack.levels[level].face))
            stack.same = level;
        stack.levels[level] = detailed;
    }
    uint32_t innermost = detailed_stack_innermost(&stack);
    if (innermost < stack.depth) {
        stack.spot.pc = sample->frames[innermost].frame->bytecode_pc;
        stack.spot.method = is_known(stack.spot.pc) ? method_number(encoder, sample, innermost, sample->weight) : 0;
    }
    detail_model_code(encoder->model, &encoder->coder, &stack, encoder->graph.callers.count);
}

static void put_attributes(struct encoder *encoder, const struct sample *sample)
{
    struct buffer *columns = encoder->block.columns;
    uint32_t track = track_id(encoder, &sample->track);
    uint32_t changes = (track != encoder->track ? CHANGE_TRACK : 0) | (sample->cpu != encoder->cpu ? CHANGE_CPU : 0) |
                       (sample->weight != 1 ? CHANGE_WEIGHT : 0);
    put_varint(&columns[COLUMN_CHANGES], (uint32_t)sample->flags << CHANGE_BITS | changes);
    if (changes & CHANGE_TRACK)
        put_varint(&columns[COLUMN_VALUES], encoder->track = track);
    if (changes & CHANGE_CPU)
        put_varint(&columns[COLUMN_VALUES], encoder->cpu = sample->cpu);
    if (changes & CHANGE_WEIGHT)
        put_varint(&columns[COLUMN_VALUES], sample->weight);
}

void encoder_add(struct encoder *encoder, const struct sample *sample)
{
    struct block *block = &encoder->block;
    put_attributes(encoder, sample);
    uint32_t shared = put_stack(encoder, sample->frames, sample->frame_count);
    if (encoder->model)
        put_details(encoder, sample, shared);
    block->entry_count++;
    if (!block->time_unit_ns)
        return;

    uint64_t time = sample->time_ns / block->time_unit_ns, time_ns = time * block->time_unit_ns;
    put_difference(&block->columns[COLUMN_TIMES], time, encoder->time);
    encoder->time = time;
    block_span_extend(&block->span, &(struct block_span){time_ns, time_ns + 1, sample->weight});
    uint64_t gc_samples = encoder->first_gc_level == NO_GC ? 0 : sample->weight;
    activity_add(&block->seconds, (struct activity_slot){time_ns / NS_PER_S, sample->weight, gc_samples});
}

const struct block *encoder_block(const struct encoder *encoder)
{
    return &encoder->block;
}

struct block encoder_cut(struct encoder *encoder)
{
    if (encoder->model) {
        bit_coder_end_writing(&encoder->coder);
        encoder->coder = bit_coder_writing(encoder->coder.out);
    }
    struct block cut = encoder->block;
    encoder->block = (struct block){.sequence = cut.sequence + 1, .time_unit_ns = cut.time_unit_ns};
    return cut;
}

size_t encoder_memory(const struct encoder *encoder)
{
    const size_t smallest_allocation = 32;
    size_t for_details = (encoder->model ? detail_model_memory(encoder->model) : 0) +
                         (encoder->methods ? methods_memory(encoder->methods) : 0) +
                         map_bytes(&encoder->class_by_number);
    return for_details + encoder->definition_bytes.size + encoder->definitions.count * sizeof(struct known_definition) +
           (encoder->definition_by_hash.capacity + encoder->frame_by_serial.capacity) * sizeof(struct map_entry) +
           encoder->graph.callers.count * (sizeof(struct callees) + smallest_allocation) +
           encoder->graph.call_count * sizeof(struct callee);
}
