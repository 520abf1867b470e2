#include "daemon/store/decoder.h"

#include "daemon/store/definition.h"
#include "util/frame_names.h"

enum {
    UNKNOWN_RECEIVER = MAX_DETAIL_ID
};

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
    ARRAY_FREE(&decoder->classes);
    ARRAY_FREE(&decoder->variants);
    detail_model_free(decoder->model);
    map_free(&decoder->variant_by_hash);
    ARRAY_FREE(&decoder->levels);
    ARRAY_FREE(&decoder->variant_stack);
}

static bool read_definition(struct decoder *decoder, struct byte_reader *definition)
{
    uint8_t type = take_byte(definition);
    if (type == DEFINITION_FRAME) {
        struct profile_frame frame = {0};
        if (!definition_read_frame(definition, &frame))
            return false;
        ARRAY_PUSH(&decoder->frames, frame);
        call_graph_add_frame(&decoder->graph);
    } else if (type == DEFINITION_TRACK) {
        struct profile_track track = {0};
        if (!definition_read_track(definition, &track))
            return false;
        ARRAY_PUSH(&decoder->tracks, track);
    } else if (type == DEFINITION_CLASS) {
        const char *name;
        if (!definition_read_class(definition, &name))
            return false;
        ARRAY_PUSH(&decoder->classes, name);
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
    if (decoder_has_details(decoder))
        decoder->coder = bit_coder_reading(&decoder->columns[COLUMN_DETAILS]);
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

/* `depth` frames are those of the previous stack. */
static bool read_stack(struct decoder *decoder, uint64_t depth)
{
    struct byte_reader *steps = &decoder->columns[COLUMN_STEPS];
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

static uint32_t variant_id(struct decoder *decoder, const struct detailed_level *level, struct spot spot)
{
    enum frame_detail details = decoder->details;
    struct variant variant = {.frame = level->frame,
                              .face.receiver = details & DETAIL_RECEIVER ? level->face.receiver : 0};
    if (details & (DETAIL_BLOCK | DETAIL_LINE)) {
        variant.face.block = level->face.block;
        variant.face.method = level->face.method;
    }
    if (details & DETAIL_LINE) {
        variant.pc = spot.pc;
        variant.face.method = spot.method ?: variant.face.method;
    }
    uint64_t key = hash_word((uint64_t)variant.frame << 32 | variant.pc, face_word(variant.face));
    for (uint64_t found; (found = map_get(&decoder->variant_by_hash, key)); key++) {
        if (memcmp(&decoder->variants.items[found - 1], &variant, sizeof variant) == 0)
            return found - 1;
    }
    ARRAY_PUSH(&decoder->variants, variant);
    map_put(&decoder->variant_by_hash, key, decoder->variants.count);
    return decoder->variants.count - 1;
}

static struct detailed_level level_without_details(const struct decoder *decoder, uint32_t id)
{
    const struct profile_frame *frame = &decoder->frames.items[id];
    struct detailed_level level = {.frame = id, .is_smalltalk = frame->kind == FRAME_SMALLTALK};
    if (!level.is_smalltalk || decoder_has_details(decoder))
        return level;
    bool is_block = strncmp(frame->name, BLOCK_PREFIX, strlen(BLOCK_PREFIX)) == 0;
    level.face = (struct face){.receiver = UNKNOWN_RECEIVER, .block = is_block ? UNKNOWN_BLOCK : 0};
    return level;
}

static bool read_details(struct decoder *decoder, uint32_t shared)
{
    uint32_t depth = decoder->sample.depth;
    ARRAY_RESERVE(&decoder->levels, depth);
    ARRAY_RESERVE(&decoder->variant_stack, depth);
    struct detailed_stack stack = {decoder->levels.items, depth, shared, shared, {.pc = PROFILE_UNKNOWN}};
    for (uint32_t level = shared; level < depth; level++)
        stack.levels[level] = level_without_details(decoder, decoder->stack.items[level]);
    if (decoder_has_details(decoder)) {
        decoder->model = decoder->model ?: detail_model_new();
        detail_model_code(decoder->model, &decoder->coder, &stack, decoder->frames.count);
    }

    uint32_t *ids = decoder->variant_stack.items, innermost = detailed_stack_innermost(&stack);
    for (uint32_t level = decoder->spot_level < stack.same ? decoder->spot_level : stack.same; level < depth; level++) {
        uint32_t receiver = stack.levels[level].face.receiver;
        if (receiver > decoder->classes.count && receiver != UNKNOWN_RECEIVER)
            return false;
        if (level != innermost)
            ids[level] = variant_id(decoder, &stack.levels[level], (struct spot){0});
    }
    if (innermost < depth)
        ids[innermost] = variant_id(decoder, &stack.levels[innermost], stack.spot);
    decoder->spot_level = innermost;
    decoder->sample.frames = ids;
    return true;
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
    uint64_t shared = take_varint(&decoder->columns[COLUMN_SHARED]);
    bool is_sound =
        read_attributes(decoder) && read_stack(decoder, shared) && (!decoder->details || read_details(decoder, shared));
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        is_sound &= !decoder->columns[i].failed;
    decoder->is_damaged = !is_sound;
    return is_sound ? &decoder->sample : NULL;
}

struct profile_frame decoder_frame(const struct decoder *decoder, uint32_t id)
{
    if (!decoder->details)
        return decoder->frames.items[id];
    const struct variant *variant = &decoder->variants.items[id];
    struct profile_frame frame = decoder->frames.items[variant->frame];
    if (frame.kind != FRAME_SMALLTALK)
        return frame;
    uint32_t receiver = variant->face.receiver;
    if (receiver)
        frame.receiver_class =
            receiver == UNKNOWN_RECEIVER ? NAME_OF_UNKNOWN_CLASS : decoder->classes.items[receiver - 1];
    frame.block = variant->face.block == UNKNOWN_BLOCK ? PROFILE_UNKNOWN : variant->face.block;
    frame.method = variant->face.method;
    frame.bytecode_pc = variant->pc;
    return frame;
}
