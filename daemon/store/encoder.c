#include "daemon/store/encoder.h"

#include "daemon/store/call_graph.h"
#include "daemon/store/definition.h"
#include "util/clock.h"
#include "util/map.h"

enum {
    SPARE_SERIALS = 1024,
    NO_GC = UINT32_MAX,
};

struct known_definition {
    uint32_t offset, size, id;
};

struct level {
    uint64_t serial;
    uint32_t frame;
};

struct encoder {
    struct block block;
    struct call_graph graph;
    uint32_t track_count;

    struct buffer definition_bytes, scratch;
    ARRAY(struct known_definition) definitions;
    struct map definition_by_hash; /* an index of `definitions` + 1 */
    struct map frame_by_serial;

    /* The previous sample. */
    ARRAY(struct level) stack;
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
    ARRAY_FREE(&encoder->stack);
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

static uint32_t frame_id(struct encoder *encoder, const struct sample_frame *frame)
{
    uint32_t id = map_get(&encoder->frame_by_serial, frame->serial);
    if (id)
        return id;

    size_t frame_count = encoder->graph.callers.count;
    definition_write_frame(&encoder->scratch, frame->frame);
    id = intern_definition(encoder, frame_count);
    if (id == frame_count)
        call_graph_add_frame(&encoder->graph);
    /* One frame may arrive under ever new serials, so this cache is emptied when it outgrows the frames. */
    if (encoder->frame_by_serial.count > 2 * frame_count + SPARE_SERIALS)
        map_free(&encoder->frame_by_serial);
    map_put(&encoder->frame_by_serial, frame->serial, id);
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

static void put_stack(struct encoder *encoder, const struct sample_frame *frames, uint32_t depth)
{
    ARRAY_RESERVE(&encoder->stack, depth + 1);
    struct level *stack = encoder->stack.items;
    uint32_t shared = 0;
    while (shared < depth && shared < encoder->stack.count && stack[shared].serial == frames[shared].serial)
        shared++;
    put_varint(&encoder->block.columns[COLUMN_SHARED], shared);
    if (encoder->first_gc_level >= shared)
        encoder->first_gc_level = NO_GC;

    struct steps steps = {.caller = shared ? stack[shared - 1].frame : STACK_END,
                          .unused_frame = encoder->graph.callers.count};
    /* These look-ups have a loop of their own, so that their cache misses can overlap. */
    for (uint32_t level = shared; level < depth; level++) {
        stack[level] = (struct level){frames[level].serial, frame_id(encoder, &frames[level])};
        if (encoder->first_gc_level == NO_GC && frames[level].frame->kind == FRAME_GC)
            encoder->first_gc_level = level;
    }
    for (uint32_t level = shared; level < depth; level++)
        put_call(encoder, &steps, stack[level].frame);
    put_call(encoder, &steps, STACK_END);
    encoder->stack.count = depth;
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
    put_stack(encoder, sample->frames, sample->frame_count);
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
    struct block cut = encoder->block;
    encoder->block = (struct block){.sequence = cut.sequence + 1, .time_unit_ns = cut.time_unit_ns};
    return cut;
}

size_t encoder_memory(const struct encoder *encoder)
{
    const size_t smallest_allocation = 32;
    return encoder->definition_bytes.size + encoder->definitions.count * sizeof(struct known_definition) +
           (encoder->definition_by_hash.capacity + encoder->frame_by_serial.capacity) * sizeof(struct map_entry) +
           encoder->graph.callers.count * (sizeof(struct callees) + smallest_allocation) +
           encoder->graph.call_count * sizeof(struct callee);
}
