#include "daemon/store/decoder.h"

#include "daemon/store/definition.h"

void decoder_init(struct decoder *decoder, const struct packed_blocks *blocks, struct block_packer *packer)
{
    *decoder = (struct decoder){.blocks = blocks, .packer = packer, .unused_frame = STACK_END + 1};
    ARRAY_PUSH(&decoder->frames, (struct profile_frame){0});
    call_graph_add_frame(&decoder->graph);
}

void decoder_free(struct decoder *decoder)
{
    ARRAY_FREE(&decoder->frames);
    ARRAY_FREE(&decoder->tracks);
    block_free(&decoder->block);
    buffer_free(&decoder->recent_names);
    ARRAY_FOREACH (bytes, &decoder->name_bytes)
        free(*bytes);
    ARRAY_FREE(&decoder->name_bytes);
    call_graph_free(&decoder->graph);
    ARRAY_FREE(&decoder->stack);
}

static bool read_definition(struct decoder *decoder, struct byte_reader *definition)
{
    uint8_t type = take_byte(definition);
    if (type == DEFINITION_FRAME) {
        struct profile_frame frame;
        if (!definition_read_frame(definition, &frame))
            return false;
        ARRAY_PUSH(&decoder->frames, frame);
        call_graph_add_frame(&decoder->graph);
    } else if (type == DEFINITION_TRACK) {
        struct profile_track track = {0};
        if (!definition_read_track(definition, &track))
            return false;
        ARRAY_PUSH(&decoder->tracks, track);
    }
    return true;
}

static bool read_names(struct decoder *decoder)
{
    struct byte_reader names = reader_of(&decoder->block.names);
    ARRAY_PUSH(&decoder->name_bytes, buffer_take(&decoder->block.names));
    while (names.left) {
        struct byte_reader definition = take_bytes(&names, take_varint(&names));
        if (names.failed || !read_definition(decoder, &definition))
            return false;
    }
    return true;
}

bool decoder_next_block(struct decoder *decoder)
{
    if (decoder->is_damaged || decoder->next_block == decoder->blocks->all.count)
        return false;
    const struct packed_block *packed = &decoder->blocks->all.items[decoder->next_block];
    block_free(&decoder->block);
    /* After a missing block the ranks would still decode, but to the wrong frames. */
    if (packed->sequence != decoder->next_block++ ||
        !block_unpack(decoder->packer, packed, &decoder->recent_names, &decoder->block) || !read_names(decoder)) {
        decoder->is_damaged = true;
        return false;
    }
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        decoder->columns[i] = reader_of(&decoder->block.columns[i]);
    decoder->entries_left = decoder->block.entry_count;
    decoder->weight_read = 0;
    return true;
}

/* Turns `frame`, a caller, into its callee. */
static inline bool follow_rank(struct decoder *decoder, uint32_t *frame, uint64_t rank)
{
    struct callees *callees = &decoder->graph.callers.items[*frame];
    if (rank >= callees->count)
        return false;
    *frame = callees_use(callees, rank);
    return true;
}

static bool follow_new_call(struct decoder *decoder, uint32_t *frame)
{
    uint64_t value = take_varint(&decoder->columns[COLUMN_VALUES]);
    uint64_t callee = value ? value - 1 : decoder->unused_frame++;
    if (callee >= decoder->frames.count)
        return false;
    call_graph_add_call(&decoder->graph, *frame, callee);
    *frame = callee;
    return true;
}

static bool read_stack(struct decoder *decoder)
{
    struct byte_reader *steps = &decoder->columns[COLUMN_STEPS];
    uint64_t depth = take_varint(&decoder->columns[COLUMN_SHARED]);
    if (depth > decoder->stack.count)
        return false;
    uint32_t frame = depth ? decoder->stack.items[depth - 1] : STACK_END;
    do {
        if (depth + STEP_MAX_RUN + 1 > decoder->stack.capacity)
            ARRAY_RESERVE(&decoder->stack, depth + STEP_MAX_RUN + 1);
        uint32_t *stack = decoder->stack.items;
        uint8_t step = take_byte(steps);
        for (uint32_t run = step >> 4; run > 0; run--) {
            if (!follow_rank(decoder, &frame, 0) || frame == STACK_END)
                return false;
            stack[depth++] = frame;
        }
        uint64_t symbol = step & 0xf;
        if (symbol == STEP_FAR_RANK)
            symbol += take_varint(&decoder->columns[COLUMN_VALUES]);
        if (steps->failed ||
            !(symbol == STEP_NEW_CALL ? follow_new_call(decoder, &frame) : follow_rank(decoder, &frame, symbol - 1)))
            return false;
        stack[depth++] = frame;
    } while (frame != STACK_END);

    decoder->sample.frames = decoder->stack.items;
    decoder->sample.depth = decoder->stack.count = depth - 1;
    return decoder->sample.depth > 0;
}

static bool read_attributes(struct decoder *decoder)
{
    struct stored_sample *sample = &decoder->sample;
    struct byte_reader *values = &decoder->columns[COLUMN_VALUES];
    uint64_t changes = take_varint(&decoder->columns[COLUMN_CHANGES]);
    sample->flags = changes >> CHANGE_BITS;
    if (changes & CHANGE_TRACK)
        sample->track = take_varint(values);
    if (changes & CHANGE_CPU)
        sample->cpu = take_varint(values);
    sample->weight = changes & CHANGE_WEIGHT ? take_varint(values) : 1;

    const struct block *block = &decoder->block;
    if (block->time_unit_ns) {
        decoder->time = take_difference(&decoder->columns[COLUMN_TIMES], decoder->time);
        sample->time_ns = decoder->time * block->time_unit_ns;
    } else {
        uint64_t step_ns = (block->span.end_ns - block->span.start_ns) / (block->span.samples ?: 1);
        sample->time_ns = block->span.start_ns + decoder->weight_read * step_ns;
        decoder->weight_read += sample->weight;
    }
    return sample->track < decoder->tracks.count;
}

const struct stored_sample *decoder_next_sample(struct decoder *decoder)
{
    if (!decoder->entries_left || decoder->is_damaged)
        return NULL;
    decoder->entries_left--;
    bool is_sound = read_attributes(decoder) && read_stack(decoder);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        is_sound &= !decoder->columns[i].failed;
    decoder->is_damaged = !is_sound;
    return is_sound ? &decoder->sample : NULL;
}
