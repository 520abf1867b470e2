#include "daemon/record/gatherer.h"

#include "daemon/symbolize/source_lines.h"
#include "util/map.h"

/* Serials are never reused, so a cache of them only grows, and is emptied now and then. */
enum {
    MAX_CACHED_SERIALS = 1 << 16
};

struct cached_frame {
    uint64_t serial, address;
    uint32_t stack;
};

struct gatherer {
    struct profile *profile;
    bool source_lines;
    struct map frame_by_serial;            /* ids + 1 */
    struct map stack_by_serial;            /* ids */
    ARRAY(struct cached_frame) last_stack; /* the next sample mostly shares its outer frames */
    ARRAY(struct binary *) binaries;       /* by frame id; held */
};

struct gatherer *gatherer_new(enum profile_mode mode, uint32_t rate_hz, bool source_lines)
{
    struct gatherer gatherer = {.profile = profile_new(mode, rate_hz), .source_lines = source_lines};
    return xmemdup(&gatherer, sizeof gatherer);
}

void gatherer_free(struct gatherer *gatherer)
{
    if (!gatherer)
        return;
    ARRAY_FOREACH (binary, &gatherer->binaries)
        binary_release(*binary);
    ARRAY_FREE(&gatherer->binaries);
    ARRAY_FREE(&gatherer->last_stack);
    map_free(&gatherer->frame_by_serial);
    map_free(&gatherer->stack_by_serial);
    profile_free(gatherer->profile);
    free(gatherer);
}

static uint32_t intern_frame(struct gatherer *gatherer, const struct sample_frame *frame, uint64_t address)
{
    struct profile_frame detail = *frame->frame;
    detail.address = address;
    uint32_t id = profile_frame_id(gatherer->profile, &detail);
    if (!gatherer->source_lines)
        return id;
    while (gatherer->binaries.count <= id)
        ARRAY_PUSH(&gatherer->binaries, NULL);
    if (address && !gatherer->binaries.items[id])
        gatherer->binaries.items[id] = binary_hold(frame->binary);
    return id;
}

static uint32_t frame_id(struct gatherer *gatherer, const struct sample_frame *frame, uint64_t address)
{
    if (address)
        return intern_frame(gatherer, frame, address);
    uint64_t cached = map_get(&gatherer->frame_by_serial, frame->serial);
    if (cached)
        return cached - 1;
    if (gatherer->frame_by_serial.count >= MAX_CACHED_SERIALS)
        map_free(&gatherer->frame_by_serial);
    uint32_t id = intern_frame(gatherer, frame, 0);
    map_put(&gatherer->frame_by_serial, frame->serial, id + 1);
    return id;
}

/* Finds the longest prefix of the stack that was seen before, and looks up only the frames after it. */
static uint32_t stack_id_by_serials(struct gatherer *gatherer, const struct sample *sample)
{
    if (gatherer->stack_by_serial.count >= MAX_CACHED_SERIALS)
        map_free(&gatherer->stack_by_serial);
    uint32_t stack = PROFILE_EMPTY_STACK, known = sample->frame_count;
    while (known > 0 && !(stack = map_get(&gatherer->stack_by_serial, sample->stack_serials[known - 1])))
        known--;
    for (uint32_t i = known; i < sample->frame_count; i++) {
        const struct sample_frame *frame = &sample->frames[i];
        stack = profile_stack_id(gatherer->profile, stack,
                                 frame_id(gatherer, frame, gatherer->source_lines ? frame->address : 0));
        map_put(&gatherer->stack_by_serial, sample->stack_serials[i], stack);
    }
    return stack;
}

static uint32_t stack_id(struct gatherer *gatherer, const struct sample *sample)
{
    if (sample->stack_serials)
        return stack_id_by_serials(gatherer, sample);
    uint32_t stack = PROFILE_EMPTY_STACK;
    size_t shared = gatherer->last_stack.count;
    ARRAY_RESERVE(&gatherer->last_stack, sample->frame_count);
    for (size_t i = 0; i < sample->frame_count; i++) {
        const struct sample_frame *frame = &sample->frames[i];
        struct cached_frame *cached_frame = &gatherer->last_stack.items[i];
        uint64_t address = gatherer->source_lines ? frame->address : 0;
        if (i >= shared || cached_frame->serial != frame->serial || cached_frame->address != address) {
            shared = 0;
            *cached_frame = (struct cached_frame){
                frame->serial, address, profile_stack_id(gatherer->profile, stack, frame_id(gatherer, frame, address))};
        }
        stack = cached_frame->stack;
    }
    gatherer->last_stack.count = sample->frame_count;
    return stack;
}

void gatherer_add(struct gatherer *gatherer, const struct sample *sample)
{
    profile_add_sample(gatherer->profile, &(struct profile_sample){
                                              .time_ns = sample->time_ns,
                                              .weight = sample->weight,
                                              .stack = stack_id(gatherer, sample),
                                              .track = profile_track_id(gatherer->profile, &sample->track),
                                              .cpu = sample->cpu,
                                              .flags = sample->flags,
                                          });
}

size_t gatherer_bytes(const struct gatherer *gatherer)
{
    return profile_bytes(gatherer->profile) + map_bytes(&gatherer->frame_by_serial) +
           map_bytes(&gatherer->stack_by_serial) + ARRAY_BYTES(&gatherer->last_stack) +
           ARRAY_BYTES(&gatherer->binaries);
}

struct profile *gatherer_finish(struct gatherer *gatherer)
{
    struct profile *profile = gatherer->profile;
    if (gatherer->source_lines) {
        while (gatherer->binaries.count < profile->frames.count)
            ARRAY_PUSH(&gatherer->binaries, NULL);
        source_lines_add(profile, gatherer->binaries.items);
    }
    gatherer->profile = NULL;
    gatherer_free(gatherer);
    return profile;
}
